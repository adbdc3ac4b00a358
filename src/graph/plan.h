// Deciding which nodes run on integers, and which tensors that makes 8 bits wide.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "bitgauge/summary.h"
#include "bitgauge/target.h"
#include "graph/calibration.h"
#include "graph/model.h"
#include "graph/parameters.h"

namespace bitgauge::graph {

/// A node that can run on integers, with the nodes after it that join it.
struct Step {
  enum class Kind : std::uint8_t {
    convolution,  ///< Its kernel needs a quantized output.
    product,      ///< Gemm and MatMul, whose kernels can give float.
    combination,  ///< Makes new values from quantized ones: worth it only beside other integer nodes.
    movement,     ///< Keeps values, and so its input's parameters.
    dynamic,      ///< A product that finds its input's range in each run. It reads float and gives float.
    lookup,       ///< Takes rows from an embedding table, and gives float.
  };
  /// Which input of which node.
  struct Slot {
    int node;
    int input;
  };
  /// A Relu or Clip that follows.
  struct Clamp {
    int node;
    float min = -std::numeric_limits<float>::infinity();
    float max = std::numeric_limits<float>::infinity();
  };

  Kind kind;
  int node;
  /// The positions of the inputs that are activations.
  std::vector<int> inputs;
  /// If input 1 is a weight: its axis of output channels.
  std::optional<int> weight_axis;
  std::optional<Slot> bias;
  std::optional<Clamp> clamp;
  /// The table of a lookup, or the one whose rows are a layer's filters.
  std::string table;
  /// The tensors that leave the step: after the bias and the clamp.
  std::vector<std::string> results;
};

struct QuantizedTensor {
  ActivationParameters parameters;
  /// Whether every reader gets the rounded values. If not, float nodes go on reading the exact ones.
  bool replaces_float = false;
};

struct Plan {
  /// Nodes that are in integers together or not at all: one, or all that read a table.
  struct Layer {
    std::vector<std::string> nodes;
    /// The one of them that is static and could be dynamic; may be empty.
    std::string product;
  };

  Target target = Target::portable;
  std::vector<Step> steps;
  std::map<std::string, QuantizedTensor> tensors;
  /// The tensors whose parameters come from a range of their own.
  std::vector<std::string> calibrated;
  /// How many nodes of each operator type the steps hold.
  std::map<std::string, std::int64_t> integer_nodes;
  std::vector<FloatNode> float_nodes;
  /// The products, Convs and lookups, in order.
  std::vector<Layer> layers;
};

/// What a budget made of a layer.
enum class Fallback : std::uint8_t { dynamic, floating };

struct PlanOptions {
  Target target = Target::portable;
  /// Node names and operator types that stay float.
  std::set<std::string> exclude;
  /// Whether layers whose weights came without Q/DQ nodes stay float.
  bool learned_weights_only = false;
  /// Whether every product is dynamic, and nothing has a range.
  bool dynamic = false;
  /// By the name of the node.
  std::map<std::string, Fallback> fallbacks;

  bool operator==(const PlanOptions&) const = default;
};

/// The plan for a prepared model if every tensor had a range. Its parameters mean nothing.
Plan draft_plan(Model& model, const PlanOptions& options);
Plan make_plan(Model& model, const PlanOptions& options, const Calibration& calibration);

/// The entries that are neither the name nor the operator type of any node.
std::set<std::string> unmatched_exclusions(Model& model, std::set<std::string> exclude);
/// Whether ONNX has a standard operator of this name.
bool is_operator_type(const std::string& word);

}  // namespace bitgauge::graph
