#include <algorithm>
#include <cmath>

#include "graph/rewrites.h"

namespace bitgauge::graph {
namespace {

/// y = x * scale + shift, for each output channel of a layer.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;

  explicit Affine(std::int64_t channels) : scale(channels, 1), shift(channels, 0) {}
};

/// The values of a constant that, broadcast against an output of `rank` axes, varies only along axis 1.
std::optional<std::vector<double>> per_channel(const Editor& editor, const std::string& name, int rank,
                                               std::int64_t channels) {
  const std::optional<Dims> shape = editor.constant_shape(name);
  if (!shape || shape->size() > rank) return std::nullopt;
  const int axis = shape->size() - rank + 1;
  const std::int64_t size = element_count(*shape);
  if (size != 1 && (axis < 0 || (*shape)[axis] != channels || size != channels)) return std::nullopt;
  const std::vector<float> values = editor.constant(name).values;
  return size == 1 ? std::vector<double>(channels, values[0])
                   : std::vector<double>(values.begin(), values.end());
}

std::optional<Affine> batch_normalization(const Editor& editor, const onnx::NodeProto& node,
                                          std::int64_t channels) {
  if (node.output_size() != 1 || int_attribute(node, "training_mode", 0) != 0) return std::nullopt;
  std::array<std::vector<float>, 4> inputs;
  for (int i = 0; i < 4; ++i) {
    if (editor.constant_shape(node.input(i + 1)) != Dims{channels}) return std::nullopt;
    inputs[i] = editor.constant(node.input(i + 1)).values;
  }
  const auto& [gain, offset, mean, variance] = inputs;
  Affine affine(channels);
  for (std::int64_t c = 0; c < channels; ++c) {
    affine.scale[c] = gain[c] / std::sqrt(double{variance[c]} + float_attribute(node, "epsilon", 1e-5F));
    affine.shift[c] = offset[c] - mean[c] * affine.scale[c];
  }
  return affine;
}

/// What `node` does to its input `tensor`, if that is a constant scale and shift of each channel.
std::optional<Affine> affine_of(const Editor& editor, const onnx::NodeProto& node, const std::string& tensor,
                                int rank, std::int64_t channels) {
  const bool first = node.input(0) == tensor;
  if (is(node, "BatchNormalization")) return batch_normalization(editor, node, channels);
  if (!is(node, "Add") && !is(node, "Mul") && !(first && (is(node, "Sub") || is(node, "Div"))))
    return std::nullopt;
  auto values = per_channel(editor, node.input(first ? 1 : 0), rank, channels);
  if (!values) return std::nullopt;
  for (double& value : *values) value = is(node, "Sub") ? -value : is(node, "Div") ? 1 / value : value;
  Affine affine(channels);
  (is(node, "Add") || is(node, "Sub") ? affine.shift : affine.scale) = *values;
  return affine;
}

/// Learned integers stay as they are, up to their sign, and the scales take the factor.
WeightParameters rescaled(const WeightParameters& learned, const std::vector<double>& factors, int axis) {
  WeightParameters result{.axis = axis};
  for (std::size_t c = 0; c < factors.size(); ++c) {
    const std::size_t from = learned.scales.size() == 1 ? 0 : c;
    const auto scale = static_cast<float>(learned.scales[from] * std::abs(factors[c]));
    const std::int8_t zero = learned.zero_points[from];
    result.scales.push_back(std::isnormal(scale) ? scale : learned.scales[from]);
    result.zero_points.push_back(factors[c] < 0 && zero != 0 ? ~zero : zero);
  }
  return result;
}

// New initializers take the result, because the old ones may be shared.
void apply(Editor& editor, onnx::NodeProto& node, const Affine& affine, int axis) {
  if (std::ranges::any_of(affine.scale, [](double factor) { return factor != 1; })) {
    const std::string name = node.input(1);
    Constant weight = editor.constant(name);
    for_each_channel_run(weight.shape, axis, [&](auto channel, auto begin, auto end) {
      for (auto i = begin; i < end; ++i)
        weight.values[i] = static_cast<float>(weight.values[i] * affine.scale[channel]);
    });
    node.set_input(1, editor.add_constant(name + "_folded", weight));
    auto& learned = editor.document().learned_weights;
    if (learned.contains(name)) learned[node.input(1)] = rescaled(learned[name], affine.scale, axis);
  }
  const Constant bias{{std::ssize(affine.shift)}, {affine.shift.begin(), affine.shift.end()}};
  set_input(node, 2, editor.add_constant(node.name() + "_bias", bias));
}

void fold_into(Editor& editor, onnx::NodeProto& node, const Dims& shape) {
  const bool gemm = is(node, "Gemm");
  const int axis = gemm && int_attribute(node, "transB", 0) == 0 ? 1 : 0;
  const std::int64_t channels = shape[axis];
  const Document& document = editor.document();
  if (const auto learned = document.learned_weights.find(node.input(1));
      learned != document.learned_weights.end() && learned->second.scales.size() > 1 &&
      learned->second.axis != axis) {
    return;
  }

  Affine total(channels);
  const std::string bias = input_of(node, 2);
  if (!bias.empty()) {
    const auto values = per_channel(editor, bias, 2, channels);
    if (!values) return;
    total.shift = *values;
  }
  const float alpha = float_attribute(node, "alpha", 1);
  const float beta = float_attribute(node, "beta", 1);
  for (double& factor : total.scale) factor = alpha;
  for (double& shift : total.shift) shift *= beta;
  bool changed = alpha != 1 || beta != 1 || (!bias.empty() && editor.constant_shape(bias) != Dims{channels});

  while (!document.learned_activations.contains(node.output(0))) {
    const std::string& output = node.output(0);
    const int next = editor.sole_consumer(output);
    const auto step =
        next < 0 ? std::nullopt : affine_of(editor, editor.node(next), output, shape.size(), channels);
    const auto finite = [](double value) { return std::isfinite(value); };
    if (!step || !std::ranges::all_of(step->scale, finite) || !std::ranges::all_of(step->shift, finite))
      break;
    for (std::int64_t c = 0; c < channels; ++c) {
      total.scale[c] *= step->scale[c];
      total.shift[c] = total.shift[c] * step->scale[c] + step->shift[c];
    }
    editor.absorb(output, next);
    changed = true;
  }
  if (!changed) return;
  remove_attribute(node, "alpha");
  remove_attribute(node, "beta");
  apply(editor, node, total, axis);
}

}  // namespace

void fold_affine(Editor& editor) {
  for (int index = 0; index < editor.node_count(); ++index) {
    onnx::NodeProto& node = editor.node(index);
    const std::optional<Dims> shape = editor.constant_shape(input_of(node, 1));
    if (!shape || element_count(*shape) == 0) continue;
    if ((is(node, "Conv") && shape->size() >= 3) || (is(node, "Gemm") && shape->size() == 2))
      fold_into(editor, node, *shape);
  }
}

}  // namespace bitgauge::graph
