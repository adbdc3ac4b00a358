#include "runtime/real_graph.h"

#include <algorithm>
#include <unordered_set>

#include "core/scratch_folder.h"
#include "ir/files.h"
#include "ir/operators.h"
#include "runtime/ort.h"
#include "runtime/tags.h"

namespace bitgauge::runtime {
namespace {

using ir::Node;

bool is_among(const Node& kernel, std::initializer_list<std::string_view> op_types) {
  return std::ranges::count(op_types, kernel.op_type) > 0;
}

bool converts(const Node& kernel) {
  return is_among(kernel, {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "Cast",
                           "ReorderInput", "ReorderOutput"});
}

bool multiplies_integers(const Node& kernel) {
  return kernel.op_type.starts_with("QLinear") ||
         is_among(kernel,
                  {"ConvInteger", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul", "MatMulInteger",
                   "MatMulIntegerToFloat", "MatMulNBits", "QAttention", "QEmbedLayerNormalization", "QGemm"});
}

/// Follows which values of the optimised graph are quantized.
class Integers {
 public:
  /// Ask about each kernel in order.
  bool computes_on_them(const Node& kernel) {
    const ir::Value* first = kernel.input(0);
    const bool stored = first != nullptr && first->constant &&
                        (first->dtype() == DType::int8 || first->dtype() == DType::uint8);
    const bool reads = stored || values_.contains(first);
    const bool passes_on = !multiplies_integers(kernel) && !converts(kernel) &&
                           !is_among(kernel, {"Shape", "Size", "ArgMax", "ArgMin"});
    if ((reads && passes_on) || kernel.op_type.starts_with("QLinear") || kernel.op_type == "QuantizeLinear" ||
        (kernel.op_type == "QGemm" && kernel.input(7) != nullptr))
      values_.insert(kernel.outputs.begin(), kernel.outputs.end());
    return reads || multiplies_integers(kernel);
  }

 private:
  std::unordered_set<const ir::Value*> values_;
};

}  // namespace

RealArithmetic read_back(const ir::Model& model, const std::string& name) {
  const ScratchFolder scratch;
  const std::filesystem::path path = scratch.path() / "optimised.onnx";
  ir::Model tagged = model;
  add_tags(tagged, [](const Node& node) { return node.position; });
  save_optimised(tagged, runtime_options({.threads = 1}), path, name);
  ir::Model optimised = ir::load_outline(path);
  optimised.tidy();

  const std::vector<Node*> nodes = model.nodes();
  RealArithmetic result;
  Integers integers;
  for (const Node* kernel : optimised.nodes()) {
    const bool is_integer = integers.computes_on_them(*kernel);
    std::optional<std::size_t> tag = tag_in(kernel->name);
    const bool is_layer = !weight_inputs(*kernel).empty();
    if (!tag && is_layer && kernel->output() != nullptr) tag = tag_in(kernel->output()->name);
    if (!tag || *tag >= nodes.size() || converts(*kernel)) continue;
    const Node& node = *nodes[*tag];
    // The optimiser adds Transposes and Reshapes of its own, and names them after their neighbours.
    if (has(*kernel, ir::Trait::rearranges) && kernel->op_type != node.op_type) continue;
    result.try_emplace(node.name, true).first->second &= is_integer;
  }
  return result;
}

}  // namespace bitgauge::runtime
