// One of our operators while it is being put together.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operators/step.h"
#include "passes/fusion/editor.h"

namespace bitgauge::engine {

using passes::fusion::Editor;
using passes::fusion::Lengths;

/// The shape of an operator's result, as the model has it.
struct Frame {
  /// Nothing unless the number of channels is known.
  static std::optional<Frame> of(Editor& editor, ir::Value* value, bool channels_first);

  int rank() const { return static_cast<int>(shape.size()); }
  int channel_axis() const { return channels_first ? 1 : rank() - 1; }
  /// A number for each channel, if the constant varies along no other axis and adds none.
  std::optional<std::vector<float>> by_channel(const ir::Value* constant) const;
  /// A step that changes nothing yet.
  operators::Step step(operators::Step::Kind kind, float scale = 1, float shift = 0) const;

  Lengths shape;
  std::int64_t channels;
  /// If so, a Transpose stands between the operator and the model's own tensors.
  bool channels_first;
};

/// A step, and the tensor that the chain then holds.
struct Link {
  operators::Step step;
  /// Null within the steps of one node.
  ir::Value* value = nullptr;
  ir::Value* operand = nullptr;
  /// Whether `value` keeps its producer, and is only passed through.
  bool is_borrowed = false;
};

struct Fused {
  /// The node that it begins with.
  const ir::Node* head;
  std::string op_type;
  Frame frame;
  /// The kernel's own, in the layout that it takes.
  std::vector<ir::Value*> inputs;
  std::vector<ir::Attribute> attributes;
  std::vector<Link> links;
};

/// `value`, which has this rank, with its channels moved from axis 1 to the end; and the way back.
ir::Value* with_channels_last(Editor& editor, ir::Value* value, int rank);
passes::fusion::Integers order_to_channels_first(int rank);
/// Whether the first of those needs no work, because one of our operators gives the value.
bool lies_channels_last(const ir::Value* value);

/// Adds the node, which gives the values of its links from now on. Returns it without its steps.
ir::Node& install(Editor& editor, const Fused& fused);
/// Once the model is tidy: drops the outputs that nothing reads, and writes the steps that are left.
void finish(ir::Node& node, std::vector<operators::Step> steps);
/// Those of an installed operator, each with the number of its operand and its output.
std::vector<operators::Step> steps_of(const Fused& fused);

}  // namespace bitgauge::engine
