#include <unordered_map>

#include "ir/layer.h"
#include "passes/passes.h"

namespace bitgauge::passes {
namespace {

using ir::Value;

bool is_same(const Value& first, const Value& second) {
  const ir::Constant& ours = *first.float32();
  const ir::Constant& theirs = *second.float32();
  return ours.shape == theirs.shape && first.learned_weight == second.learned_weight &&
         ours.blob->read([&](std::string_view bytes) {
           return theirs.blob->read([&](std::string_view other) { return bytes == other; });
         });
}

}  // namespace

void share_weights(ir::Model& model) {
  if (model.graphs().size() == 1) return;
  struct Seen {
    Value* value;
    const ir::Graph* graph;
  };
  std::unordered_multimap<std::size_t, Seen> by_hash;
  const auto share = [&](Value& value, const ir::Graph* graph) {
    const std::size_t hash = value.float32()->blob->read(std::hash<std::string_view>());
    for (auto [entry, end] = by_hash.equal_range(hash); entry != end; ++entry) {
      const auto [earlier, home] = entry->second;
      if (earlier == &value) return;
      if (home != graph && is_same(*earlier, value)) return model.replace_uses(value, *earlier);
    }
    by_hash.emplace(hash, Seen{&value, graph});
  };
  for (ir::Node* node : model.nodes()) {
    for (const ir::Weight& weight : weights_of(*node)) share(weight.value(), node->graph);
    if (node->is("Gather") && node->float32(0) != nullptr) share(*node->input(0), node->graph);
  }
}

}  // namespace bitgauge::passes
