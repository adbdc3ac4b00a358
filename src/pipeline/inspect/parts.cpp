#include "pipeline/inspect/parts.h"

#include <algorithm>
#include <ranges>

#include "calibrate/masks.h"
#include "ir/channel_order.h"
#include "plan/activations.h"
#include "runtime/tags.h"

namespace bitgauge::pipeline {
namespace {

using targets::Step;

std::vector<float> floors_of(const ir::Value& result, bool is_rescaled) {
  const ir::Node* restoring = is_rescaled ? result.sole_reader() : nullptr;
  if (restoring == nullptr) {
    const std::optional<float> floor = plan::activation_floor(result);
    return floor ? std::vector{*floor} : std::vector<float>();
  }
  const std::optional<float> floor = plan::activation_floor(*restoring->output());
  std::vector<float> floors = floor ? restoring->float32(1)->floats().values : std::vector<float>();
  for (float& factor : floors) factor = floor.value_or(0) / factor;
  return floors;
}

}  // namespace

Parts::Parts(const targets::Rescaled& rescaled, const targets::Layout& layout) {
  std::unordered_map<const ir::Node*, const Step*> step_of;
  for (const Step& step : layout.steps) {
    step_of[step.node] = &step;
    for (const ir::Node* follower : step.followers()) step_of[follower] = &step;
  }
  const ir::ChannelOrder order(rescaled.model);
  const calibration::Masks masks(rescaled.model);
  std::unordered_map<const ir::Node*, std::size_t> part_of_leader;
  for (const ir::Node* node : rescaled.model.nodes()) {
    const Step* const step = step_of[node];
    const ir::Node& leader = step != nullptr ? *step->node : *node;
    const auto [entry, is_new] = part_of_leader.try_emplace(&leader, list.size());
    if (is_new) list.push_back({leader.name, leader.op_type});
    if (is_new && step != nullptr && step->kind != Step::Kind::movement) {
      // A recurrent layer may leave out its first output.
      const auto result =
          std::ranges::find_if(step->results, [](const ir::Value* value) { return value != nullptr; });
      const auto divided = rescaled.outputs.find(leader.name);
      list.back().rounded_result = (*result)->name;
      list.back().channels_first = order.is_first((*result)->name);
      list.back().mask = masks.of((*result)->name);
      list.back().floors =
          floors_of(**result, divided != rescaled.outputs.end() && divided->second == *result);
    }
    for (const ir::Value* output : node->outputs) {
      if (output != nullptr) of_tensor[output->name] = entry->second;
    }
  }
}

// A node that quantizing added, such as a QuantizeLinear, works for the first part that reads its result.
void Parts::add_tags(ir::Model& model) const {
  const std::vector<ir::Node*> nodes = model.nodes();
  std::vector<std::size_t> part_of(nodes.size(), list.size());
  for (const ir::Node* node : std::views::reverse(nodes)) {
    for (const ir::Value* output : node->outputs) {
      if (output == nullptr) continue;
      if (const auto own = of_tensor.find(output->name); own != of_tensor.end()) {
        part_of[node->position] = own->second;
      } else if (!output->uses.empty()) {
        const auto position = [](const ir::Use& use) { return use.node->position; };
        part_of[node->position] = part_of[position(std::ranges::min(output->uses, {}, position))];
      }
    }
  }
  runtime::add_tags(model, [&](const ir::Node& node) { return part_of[node.position]; });
}

}  // namespace bitgauge::pipeline
