#include "targets/tables.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace bitgauge::targets {
namespace {

bool is_tied(const ir::Weight& weight, const ir::Value& table) {
  const Dims shape = table.float32()->shape;
  const bool by_rows = weight.layout.axis == 0;
  if (weight.constant().shape != (by_rows ? shape : Dims{shape[1], shape[0]})) return false;
  if (&weight.value() == &table && by_rows) return true;
  const std::vector<float> rows = table.float32()->floats().values;
  const std::vector<float> values = weight.constant().floats().values;
  if (by_rows) return rows == values;
  for (std::int64_t at = 0; at < std::ssize(rows); ++at) {
    if (rows[at] != values[at % shape[1] * shape[0] + at / shape[1]]) return false;
  }
  return true;
}

/// A model may have thousands of tables and layers, so they are matched by what transposing keeps.
using Key = std::tuple<std::size_t, std::string, std::string>;

Key key_of(const ir::Constant& constant) {
  return constant.blob->read([](std::string_view bytes) {
    return Key{bytes.size(), bytes.substr(0, sizeof(float)), bytes.substr(bytes.size() - sizeof(float))};
  });
}

}  // namespace

void tie_tables(std::span<Step* const> steps) {
  std::set<const ir::Value*> seen;
  std::set<std::size_t> sizes;
  std::multimap<Key, ir::Value*> tables;
  for (const Step* step : steps) {
    if (step->kind != Step::Kind::lookup || !seen.insert(step->table).second) continue;
    sizes.insert(step->table->float32()->blob->size());
    tables.emplace(key_of(*step->table->float32()), step->table);
  }
  for (Step* step : steps) {
    if (step->weights.size() != 1 || !step->node->is_any({"Gemm", "MatMul"})) continue;
    const ir::Weight& weight = step->weights[0];
    if (weight.use.input != 1 || weight.value().learned_weight ||
        !sizes.contains(weight.constant().blob->size()))
      continue;
    const auto [first, last] = tables.equal_range(key_of(weight.constant()));
    const auto tied =
        std::find_if(first, last, [&](const auto& entry) { return is_tied(weight, *entry.second); });
    if (tied == last) continue;
    step->table = tied->second;
    step->float_layer.reset();
  }
}

}  // namespace bitgauge::targets
