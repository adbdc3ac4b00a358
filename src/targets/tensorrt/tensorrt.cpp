#include "targets/tensorrt/tensorrt.h"

#include <algorithm>

#include "core/fail.h"
#include "formats/blocks.h"
#include "ir/operators.h"
#include "passes/advance_opset.h"
#include "passes/narrow_half.h"
#include "targets/activations.h"
#include "targets/centring.h"
#include "targets/offers.h"
#include "targets/tensorrt/residuals.h"
#include "targets/tensorrt/rules.h"
#include "targets/tensorrt/weights.h"

namespace bitgauge::targets::tensorrt {
namespace {

using recipe::Rung;

/// The first with FP8, and with INT4 in blocks.
constexpr int opset_of_float8 = 19;
constexpr int opset_of_blocks = 21;
/// What the channels of a Conv in FP8 must be a multiple of, and the most positions of its kernel.
constexpr std::int64_t float8_channels = 16;
constexpr std::int64_t float8_taps = 32;

std::vector<int> heads_with_kernels(bool is_float8) {
  if (!is_float8) return {16, 32, 64};
  std::vector<int> sizes;
  for (int size = 32; size <= 256; size += 16) sizes.push_back(size);
  return sizes;
}

bool has_float8_kernel(ir::Node& node) {
  const auto is_aligned = [](const ir::Weight& weight) {
    return weight.layout.span % float8_channels == 0 && weight.layout.filters % float8_channels == 0 &&
           weight.layout.taps <= float8_taps;
  };
  return !has(node, ir::Trait::convolves) || (node.is("Conv") && node.integer("group", 1) == 1 &&
                                              std::ranges::all_of(weights_of(node), is_aligned));
}

Offer offer_blocks(ir::Node& node) {
  if (!node.is_any({"Gemm", "MatMul"})) return "TensorRT has blocks only for a Gemm or MatMul";
  Offer offer = offer_blocks_of_layer(node);
  const Step* const step = std::get_if<Step>(&offer);
  if (step != nullptr && step->weights[0].layout.size() % block_lengths[0] != 0)
    return fmt::format("its inputs are no multiple of {}", block_lengths[0]);
  return offer;
}

}  // namespace

TensorRt::TensorRt(const formats::Format& activations)
    : abilities_{.runtime = "TensorRT",
                 .activations = activations,
                 .rounds_results = false,
                 .has_dynamic_ranges = false,
                 .looks_up_integers = false,
                 .is_onnx_runtime = false,
                 .block_bits = {4},
                 .block_lengths = {block_lengths.begin(), block_lengths.end()},
                 .has_plain_blocks = true,
                 .clips_integers = false,
                 .fused_heads = heads_with_kernels(activations.is_float)} {}

Offer TensorRt::offer(ir::Node& node, Rung rung, const ir::MayJoin& may_join) const {
  if (rung == Rung::blocks) return offer_blocks(node);
  if (rung == Rung::dynamic_ranges) return "TensorRT has no dynamic ranges";
  if (rung == Rung::weights && node.is("Gather")) return offer_lookup(node);
  if (node.is_any({"Conv", "Gemm", "MatMul"}) || (node.is("ConvTranspose") && node.integer("group", 1) == 1))
    return offer_layer(node, rung, may_join);
  if (rung == Rung::static_ranges && node.is("Add")) {
    Offer offer = offer_on_activations(node, Step::Kind::combination);
    if (Step* const step = std::get_if<Step>(&offer)) std::erase(step->inputs, fused_input(node));
    return offer;
  }
  const bool cheap = has(node, ir::Trait::narrows) || node.is("Concat");
  return cheap ? "TensorRT chooses its precision" : no_kernel;
}

Offer TensorRt::offer_layer(ir::Node& node, Rung rung, const ir::MayJoin& may_join) const {
  if (abilities_.activations.is_float && !has_float8_kernel(node))
    return "TensorRT has no FP8 kernel for a convolution of its shape";
  if (rung == Rung::static_ranges) {
    // A bias stays float, so one of any kind will do. Only a plain one can take up the mean error.
    Offer with_bias = offer_static_layer(node, true, may_join);
    return std::holds_alternative<Step>(with_bias) ? with_bias : offer_static_layer(node, false, may_join);
  }
  // A DQ node has scales along one axis.
  const auto is_stack = [&](const ir::Weight& weight) {
    return node.is("MatMul") && weight.constant().shape.size() > 2;
  };
  if (std::ranges::any_of(weights_of(node), is_stack)) return "its weight has more than two axes";
  return offer_weights_only(node, may_join);
}

formats::Format TensorRt::format_of(const Step& step, const ir::Weight& /*weight*/) const {
  return {.is_float = abilities_.activations.is_float, .has_half_scales = step.node->output()->was_half};
}

std::string TensorRt::objection_to_blocks(const Step& step) const {
  const formats::BlockWeight stored(step.blocks.format, step.weights[0].layout);
  const auto is_symmetric = [&](std::string_view bytes) {
    return formats::SymmetricBlocks::are_in(bytes, stored);
  };
  if (stored.format.bits != 4) return "they need 4 bits";
  if (std::ranges::count(block_lengths, stored.format.block) == 0 || stored.size % stored.format.block != 0)
    return fmt::format("they need a length of {} that divides the {} inputs", either(block_lengths),
                       stored.size);
  if (step.blocks.is_rounded() && !step.blocks.bytes->read(is_symmetric))
    return "they need to be symmetric, and were rounded with zero points";
  return step.float_inputs.empty() ? "" : R"(it rounds no inputs, so it takes no "float_inputs")";
}

std::vector<std::string> TensorRt::write(ir::Model& model, const Layout& layout) const {
  if (abilities_.activations.is_float) {
    refuse_trained_integers(model);
    passes::advance_opset(model, opset_of_float8);
  }
  if (std::ranges::count(layout.steps, Step::Kind::blocks, &Step::kind) > 0)
    passes::advance_opset(model, opset_of_blocks);
  std::vector<std::string> warnings;
  Layout adapted = layout;
  open_trained_residuals(model, adapted);
  centre_activations(adapted, warnings);
  write_weights(model, adapted, warnings);
  write_activations(model, adapted);
  model.tidy();
  note_plugins(model, warnings);
  return warnings;
}

// Its networks are strongly typed: a layer runs in the type that the file gives it.
void TensorRt::tune(ir::Model& model) const {
  passes::narrow_half(model);
  check_rules(model);
}

}  // namespace bitgauge::targets::tensorrt
