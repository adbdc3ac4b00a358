#include "targets/tables.h"

#include <algorithm>
#include <cstring>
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
  const auto are_equal = [&](std::string_view rows, std::string_view values) {
    if (by_rows) return rows == values;
    constexpr std::int64_t size = sizeof(float);
    constexpr std::int64_t together = 16;  // A cache line of each column.
    for (std::int64_t first = 0; first < shape[0]; first += together) {
      for (std::int64_t column = 0; column < shape[1]; ++column) {
        for (std::int64_t row = first; row < std::min(first + together, shape[0]); ++row) {
          if (std::memcmp(&rows[(row * shape[1] + column) * size], &values[(column * shape[0] + row) * size],
                          size) != 0)
            return false;
        }
      }
    }
    return true;
  };
  return table.float32()->blob->read([&](std::string_view rows) {
    return weight.constant().blob->read([&](std::string_view values) { return are_equal(rows, values); });
  });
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

StoredWeight stored_weight(const Step& step) {
  if (step.table != nullptr)
    return {step.table, formats::FilterLayout::by_rows(step.table->float32()->shape, 1)};
  return {&step.weights[0].value(), step.weights[0].layout};
}

}  // namespace bitgauge::targets
