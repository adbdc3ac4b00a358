#include "graph/tables.h"

#include <algorithm>
#include <tuple>

namespace bitgauge::graph {
namespace {

/// A quarter of a megabyte of floats.
constexpr std::int64_t least_table_values = 1 << 16;

/// Whether the filters of a layer are the rows of `table`. Exporters often store a transposed copy.
bool is_tied(const Editor& editor, const Step& layer, const std::string& table) {
  if (!layer.weight_axis || layer.kind == Step::Kind::convolution) return false;
  const std::string& name = editor.node(layer.node).input(1);
  const Dims shape = editor.constant_shape(table).value_or(Dims{0, 0});
  const bool by_rows = *layer.weight_axis == 0;
  if (editor.constant_shape(name) != (by_rows ? shape : Dims{shape[1], shape[0]}) ||
      editor.document().learned_weights.contains(name))
    return false;
  const std::vector<float> rows = editor.constant(table).values;
  const std::vector<float> weight = editor.constant(name).values;
  if (by_rows) return rows == weight;
  for (std::int64_t at = 0; at < std::ssize(rows); ++at) {
    if (rows[at] != weight[at % shape[1] * shape[0] + at / shape[1]]) return false;
  }
  return true;
}

}  // namespace

void settle_tables(const Editor& editor, std::vector<Verdict>& verdicts, Target target) {
  std::map<std::string, std::vector<int>> lookups;
  for (const Verdict& verdict : verdicts) {
    const Step* step = std::get_if<Step>(&verdict);
    if (step != nullptr && step->kind == Step::Kind::lookup) lookups[step->table].push_back(step->node);
  }
  // A model may have thousands of both, so they are matched by what transposing keeps.
  const auto size_of = [&](const std::string& name) {
    return element_count(editor.constant_shape(name).value_or(Dims{0}));
  };
  using Key = std::tuple<std::int64_t, float, float>;
  const auto key_of = [&](const std::string& name) {
    const std::vector<float> values = editor.constant(name).values;
    return Key{std::ssize(values), values.front(), values.back()};
  };
  std::set<std::int64_t> sizes;
  for (const auto& [table, nodes] : lookups) sizes.insert(size_of(table));
  std::multimap<Key, Step*> layers;
  for (Verdict& verdict : verdicts) {
    Step* const step = std::get_if<Step>(&verdict);
    if (step == nullptr || !step->weight_axis) continue;
    const std::string& weight = editor.node(step->node).input(1);
    if (sizes.contains(size_of(weight))) layers.emplace(key_of(weight), step);
  }

  for (const auto& [table, nodes] : lookups) {
    const auto [first, last] = layers.equal_range(layers.empty() ? Key() : key_of(table));
    const auto tied =
        std::find_if(first, last, [&](const auto& entry) { return is_tied(editor, *entry.second, table); });
    const auto stays_float = [&](int reader) { return !std::holds_alternative<Step>(verdicts[reader]); };
    const char* objection = nullptr;
    if (editor.escapes(table) || std::ranges::any_of(editor.consumers(table), stays_float)) {
      objection = "a float node reads its table too";
    } else if (tied != last) {
      tied->second->table = table;
    } else if (target == Target::tensorrt) {
      objection = "TensorRT chooses its precision";
    } else if (size_of(table) < least_table_values && editor.consumers(table).size() == nodes.size()) {
      objection = "its table is small";
    }
    if (objection == nullptr) continue;
    for (const int node : nodes) verdicts[node] = objection;
  }
}

}  // namespace bitgauge::graph
