#include "runtime/observer_placement.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "ir/files.h"
#include "runtime/session.h"

namespace bitgauge::runtime {
namespace {

using ir::ChannelAxis;
using ir::Node;
using ir::Value;

constexpr const char* blocked_domain = "com.microsoft.nchwc";

/// Whether the observer can do with the input of `node`. The blocked layout pads the channels to a multiple
/// of 8 or 16.
bool can_skip(const Node& node, const Watch& watch) {
  if (node.domain == blocked_domain && node.op_type == "ReorderOutput") {
    const bool keeps_axis = watch.axis == ChannelAxis::second && node.integer("channels_last", 0) == 0;
    return node.integer("channels", 1) % 16 == 0 && (watch.axis == ChannelAxis::none || keeps_axis);
  }
  return node.is("Transpose") && watch.axis == ChannelAxis::none;
}

Node& add_observer(ir::Model& model, Value& through, Value& seen, std::int64_t index) {
  model.header.opsets[observer_domain] = 1;
  Node& node =
      *model
           .add(seen.graph != nullptr ? *seen.graph : model.main(), observer_op, {&through, &seen},
                seen.name + "_observed", {{index_attribute, index}, {blocked_attribute, std::int64_t{0}}})
           .producer;
  node.domain = observer_domain;
  return node;
}

/// Makes the readers of an observer's first input read its output instead, but for `except`.
void put_in_line(ir::Model& model, Node& observer, const Node* except) {
  for (const ir::Use use : std::vector(observer.input(0)->uses)) {
    if (use.node != &observer && use.node != except) model.set_input(*use.node, use.input, observer.output());
  }
}

}  // namespace

void add_observers_in_line(ir::Model& model, std::span<const Watch> watches) {
  // A Scan needs the shapes of its outputs beforehand, and none is inferred through an observer.
  const bool aside = std::ranges::any_of(model.nodes(), [](const Node* node) { return node->is("Scan"); });
  for (std::int64_t index = 0; const Watch& watch : watches) {
    Value& tensor = *model.find(watch.tensor);
    if (aside) {
      add_observer(model, tensor, tensor, index++);
    } else if (tensor.producer == nullptr) {
      put_in_line(model, add_observer(model, tensor, tensor, index++), nullptr);
    } else {  // The observer gives the tensor, which may be the output of a graph.
      Value& unobserved = model.detach(tensor, tensor.name + "_unobserved");
      model.set_output(add_observer(model, unobserved, unobserved, index++), 0, &tensor);
    }
  }
  if (!aside) model.tidy();
}

void add_observers_aside(ir::Model& model, std::span<const Watch> watches) {
  Value* previous = nullptr;
  for (std::int64_t index = 0; const Watch& watch : watches) {
    Value& tensor = *model.find(watch.tensor);
    previous = add_observer(model, previous != nullptr ? *previous : tensor, tensor, index++).output();
  }
}

void move_observers_in_line(ir::Model& optimised, std::span<const Watch> watches) {
  std::set<const Value*> threaded;
  for (Node* observer : optimised.nodes()) {
    if (observer->domain != observer_domain) continue;

    // Climb past the changes of layout that serve only this observer, and drop those that it can do without.
    const Watch& watch = watches[observer->integer(index_attribute, 0)];
    Value* through = observer->input(1);
    optimised.set_input(*observer, 0, through);
    const Node* branch = observer;
    const auto serves_branch_only = [&] {
      return !through->is_output &&
             std::ranges::all_of(through->uses, [&](const ir::Use& use) { return use.node == branch; });
    };
    while (serves_branch_only() && through->producer != nullptr) {
      Node& parent = *through->producer;
      if (parent.op_type != "ReorderOutput" && !parent.is("Transpose")) break;
      const bool needless = observer->input(1) == through && can_skip(parent, watch);
      through = parent.input(0);
      branch = needless ? observer : &parent;
      if (!needless) continue;
      if (!parent.is("Transpose")) observer->set(blocked_attribute, std::int64_t{1});
      for (const int position : {0, 1}) optimised.set_input(*observer, position, through);
      optimised.remove(parent);
    }
    optimised.set_input(*observer, 0, through);
    // Two observers that reach one tensor would each wait for the other, so the second stays on the side.
    if (!through->constant && threaded.insert(through).second) put_in_line(optimised, *observer, branch);
  }
}

ir::Model block_probe() {
  return ir::parse(fmt::format(R"(<ir_version: 7, opset_import: ["": 13, "{0}": 1]>
      probe (float[] blocked) => (float[] plain) {{ plain = {0}.ReorderOutput<channels = {1}>(blocked) }})",
                               blocked_domain, probe_channels));
}

}  // namespace bitgauge::runtime
