#include <algorithm>
#include <numeric>

#include "core/strided_loop.h"
#include "graph/rewrites.h"

namespace bitgauge::graph {
namespace {

/// A float32 tensor with the values that `strides` pick from `values`.
onnx::TensorProto gather(Document& document, const std::vector<float>& values, const Dims& shape,
                         const Dims& strides) {
  std::vector<float> result(values.size());
  const StridedLoop loop(shape, std::array{contiguous_strides(shape), strides});
  loop.for_each_run(0, loop.size(), [&](auto offsets, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i)
      result[offsets[0] + i] = values[offsets[1] + i * loop.run_stride(1)];
  });
  onnx::TensorProto tensor;
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.mutable_dims()->Assign(shape.begin(), shape.end());
  document.set_bytes(tensor, {reinterpret_cast<const char*>(result.data()), result.size() * sizeof(float)});
  return tensor;
}

void fold_transpose(Editor& editor, int index) {
  const onnx::NodeProto& node = editor.node(index);
  const Constant input = editor.constant(node.input(0));
  std::vector<std::int64_t> axes(input.shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (const auto* given = find_attribute(node, "perm")) {
    if (!std::ranges::is_permutation(given->ints(), axes)) return;
    axes.assign(given->ints().begin(), given->ints().end());
  }
  Dims shape;
  Dims strides;
  for (const std::int64_t axis : axes) {
    shape.push_back(input.shape[axis]);
    strides.push_back(contiguous_strides(input.shape)[axis]);
  }
  auto& learned = editor.document().learned_weights;
  if (const auto found = learned.find(node.input(0)); found != learned.end()) {
    WeightParameters& moved = learned[node.output(0)] = found->second;
    moved.axis = std::ranges::find(axes, moved.axis) - axes.begin();
  }
  editor.replace_with_constant(index, gather(editor.document(), input.values, shape, strides));
}

void fold_reshape(Editor& editor, int index) {
  const onnx::NodeProto& node = editor.node(index);
  if (editor.initializer(node.input(1)) == nullptr) return;
  onnx::TensorProto tensor = *editor.initializer(node.input(0));
  const double size = element_count(editor.constant_shape(node.input(0)).value_or(Dims{0}));
  std::vector<float> lengths = editor.constant(node.input(1)).values;
  double known = 1;
  for (const float length : lengths) known *= length == -1 ? 1 : length;
  if (const auto rest = std::ranges::find(lengths, -1); rest != lengths.end() && known > 0) {
    *rest = std::floor(size / known);
    known *= *rest;
  }
  // Anything unusual is left for the runtime, which knows every rule of Reshape.
  if (known != size || std::ranges::any_of(lengths, [](float length) { return length < 1; })) return;
  tensor.clear_dims();
  for (const float length : lengths) tensor.add_dims(static_cast<std::int64_t>(length));
  editor.replace_with_constant(index, std::move(tensor));
}

}  // namespace

void fold_constants(Editor& editor) {
  auto& learned = editor.document().learned_weights;
  for (int index = 0; index < editor.node_count(); ++index) {
    const onnx::NodeProto& node = editor.node(index);
    // What is rounded as an activation needs a node before its Q node, even if it is constant.
    if (!is_standard(node) || editor.document().learned_activations.contains(node.output(0))) continue;
    const std::string& input = input_of(node, 0);
    const onnx::TensorProto* stored = editor.initializer(input);
    const bool is_float32 = editor.constant_shape(input).has_value();

    if (const auto* value = find_attribute(node, "value"); value != nullptr && is(node, "Constant")) {
      editor.replace_with_constant(index, value->t());
    } else if (const auto* number = find_attribute(node, "value_float");
               number != nullptr && is(node, "Constant")) {
      editor.replace_with_constant(index, gather(editor.document(), {number->f()}, {}, {}));
    } else if (stored != nullptr && is(node, "Identity")) {
      if (learned.contains(input)) learned[node.output(0)] = learned[input];
      editor.replace_with_constant(index, *stored);
    } else if (is(node, "Cast") && int_attribute(node, "to", 0) == onnx::TensorProto::FLOAT &&
               stored != nullptr &&
               (is_float32 || editor.dtype(input) == DType::float16 ||
                editor.dtype(input) == DType::float64)) {
      const Constant values = editor.constant(input);
      editor.replace_with_constant(
          index, gather(editor.document(), values.values, values.shape, contiguous_strides(values.shape)));
    } else if (is_float32 && is(node, "Transpose")) {
      fold_transpose(editor, index);
    } else if (is_float32 && is(node, "Reshape")) {
      fold_reshape(editor, index);
    }
  }
}

}  // namespace bitgauge::graph
