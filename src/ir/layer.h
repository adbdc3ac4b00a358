// A layer as the graph spells it: its weights, and the bias and clamp that follow it.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "formats/filters.h"
#include "ir/graph.h"

namespace bitgauge::ir {

enum class ChannelAxis : std::uint8_t { none, second, last };

/// A float32 constant that a node multiplies by.
struct Weight {
  Use use;
  formats::FilterLayout layout;

  Value& value() const { return use.value(); }
  const Constant& constant() const { return *value().float32(); }
};

/// Those that have values, and the axes that their operator needs.
std::vector<Weight> weights_of(Node& node);
/// Whether any other layer multiplies by the same constant.
bool is_shared(const Weight& weight);

/// A Relu or Clip, perhaps with a Min after it that bounds each channel.
struct Clamp {
  std::vector<Node*> nodes;
  float min = -std::numeric_limits<float>::infinity();
  /// The lowest bound of any channel.
  float max = std::numeric_limits<float>::infinity();
};

/// Whether a node may become part of the one before it.
using MayJoin = std::function<bool(const Node&)>;

/// The clamp that alone reads `value`.
std::optional<Clamp> clamp_after(const Value& value, const MayJoin& may_join);

/// A Conv, Gemm, MatMul or fused attention whose first input is an activation, and whose second is one set of
/// filters. These can be rescaled by channel.
struct Layer {
  Node* node;
  Weight weight;
  /// One finite number for each filter: an input of the node, or of the Add after a MatMul.
  std::optional<Use> bias;
  /// Whether it has a bias of any other kind.
  bool has_odd_bias = false;

  Value& input() const { return *node->input(0); }
  /// After the bias.
  Value& output() const { return *(bias ? bias->node : node)->output(); }
  /// Where the input has its channels. `none` for a Gemm with `transA`, a ConvTranspose, and a product whose
  /// input a Conv reads too: a tensor is measured along one axis.
  ChannelAxis input_axis() const;
};

std::optional<Layer> layer_of(Node& node, const MayJoin& may_join);

}  // namespace bitgauge::ir
