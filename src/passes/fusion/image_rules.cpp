#include <algorithm>

#include "passes/fusion/shapes.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Node;
using Integers = std::vector<std::int64_t>;

/// Sets the lengths of the positions after a window of these sizes has slid over them.
void slide(Shapes& shapes, const Node& node, const Lengths& sizes, Lengths& shape) {
  const std::size_t axes = sizes.size();
  const auto setting = [&](const char* name, std::size_t at, std::int64_t otherwise) {
    const Integers* list = node.find<Integers>(name);
    return list != nullptr && at < list->size() ? (*list)[at] : otherwise;
  };
  for (std::size_t axis = 0; axis < axes; ++axis) {
    Length& length = shape[axis + 2];
    const std::int64_t stride = setting("strides", axis, 1);
    const Length spare = node.text("auto_pad", "").starts_with("SAME")
                             ? Length(0)
                             : Length(setting("pads", axis, 0)) + setting("pads", axis + axes, 0) -
                                   (sizes[axis] - 1) * setting("dilations", axis, 1);
    const bool is_plain = stride > 0 && node.integer("ceil_mode", 0) == 0;
    length = is_plain ? shapes.quotient(length + spare - 1, stride) + 1 : Length::symbol(unexplained);
  }
}

std::optional<Lengths> padded(Shapes& shapes, const Node& node, Lengths shape) {
  const std::optional<Integers> pads = shapes.numbers(node.input(1));
  const bool is_known = pads && pads->size() == 2 * shape.size() && node.input(3) == nullptr;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] =
        is_known ? shape[axis] + (*pads)[axis] + (*pads)[axis + shape.size()] : Length::symbol(unexplained);
  return shape;
}

std::optional<Lengths> resized(Shapes& shapes, const Node& node, Lengths shape) {
  if (node.find<Integers>("axes") != nullptr || node.text("keep_aspect_ratio_policy", "stretch") != "stretch")
    return std::nullopt;
  if (const Lengths* sizes = shapes.content(node.input(3)); sizes != nullptr && sizes->size() == shape.size())
    return *sizes;
  std::vector<float> scales =
      node.float32(2) != nullptr ? node.float32(2)->floats().values : std::vector<float>();
  scales.resize(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_whole = scales[axis] == 1 || scales[axis] == 2 || scales[axis] == 4 || scales[axis] == 8;
    shape[axis] = is_whole && node.text("coordinate_transformation_mode", "") != "tf_crop_and_resize"
                      ? shape[axis] * static_cast<std::int64_t>(scales[axis])
                      : Length::symbol(unexplained);
  }
  return shape;
}

}  // namespace

std::optional<Lengths> infer_image_shape(Shapes& shapes, ir::Value& value) {
  const Node& node = *value.producer;
  if (!node.is_any({"AveragePool", "Conv", "ConvTranspose", "GlobalAveragePool", "MaxPool", "Pad", "Resize"}))
    return std::nullopt;
  const Lengths* input = shapes.of(node.input(0));
  // A weight tells the rank and the channels, whatever came before.
  if (const Lengths* weight = shapes.of(node.input(1)); node.is_any({"Conv", "ConvTranspose"})) {
    if (weight == nullptr || weight->size() < 3) return std::nullopt;
    const bool is_known = input != nullptr && input->size() == weight->size();
    Lengths shape = is_known ? *input : Lengths(weight->size(), Length::symbol(unexplained));
    shape[1] = node.is("Conv") ? (*weight)[0] : (*weight)[1] * node.integer("group", 1);
    if (node.is("Conv")) slide(shapes, node, {weight->begin() + 2, weight->end()}, shape);
    if (!node.is("Conv")) std::fill(shape.begin() + 2, shape.end(), Length::symbol(unexplained));
    return shape;
  }
  if (input == nullptr) return std::nullopt;
  Lengths shape = *input;
  if (node.is("Pad")) return padded(shapes, node, shape);
  if (node.is("Resize")) return resized(shapes, node, shape);
  if (shape.size() < 3) return std::nullopt;
  if (node.is("GlobalAveragePool")) {
    std::fill(shape.begin() + 2, shape.end(), 1);
    return shape;
  }
  const Integers* sizes = node.find<Integers>("kernel_shape");
  if (sizes == nullptr || sizes->size() + 2 != shape.size()) return std::nullopt;
  slide(shapes, node, {sizes->begin(), sizes->end()}, shape);
  return shape;
}

}  // namespace bitgauge::passes::fusion
