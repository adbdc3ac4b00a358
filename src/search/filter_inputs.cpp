#include "search/filter_inputs.h"

#include <algorithm>
#include <numeric>

namespace bitgauge::search {
namespace {

using Integers = std::vector<std::int64_t>;

/// One from each of `count` equal parts of [0, `size`), or all of them.
Integers spread(std::int64_t size, std::int64_t count, std::mt19937& engine) {
  count = std::min(count, size);
  Integers chosen(count);
  for (std::int64_t part = 0; part < count; ++part) {
    const std::int64_t first = part * size / count;
    chosen[part] = first + static_cast<std::int64_t>(engine() % ((part + 1) * size / count - first));
  }
  return chosen;
}

// Strides only thin the patches out, so any place will do.
void draw_patches(const ir::Weight& weight, const TensorView& input, std::int64_t count, std::mt19937& engine,
                  std::span<std::vector<float>> groups) {
  const Dims& kernel = weight.constant().shape;
  const int axes = kernel.size() - 2;
  const auto setting = [&](const char* name, int at, std::int64_t otherwise) {
    const auto* list = weight.use.node->find<Integers>(name);
    return list != nullptr && at < std::ssize(*list) ? (*list)[at] : otherwise;
  };
  Dims places{input.shape[0]};
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t reach = (kernel[axis + 2] - 1) * setting("dilations", axis, 1);
    places.push_back(std::max<std::int64_t>(
        input.shape[axis + 2] + setting("pads", axis, 0) + setting("pads", axis + axes, 0) - reach, 1));
  }
  const Dims place_strides = contiguous_strides(places);
  const Dims tap_strides = contiguous_strides(kernel);
  const formats::FilterLayout& layout = weight.layout;
  Integers offsets(layout.taps);
  for (const std::int64_t place : spread(element_count(places), count, engine)) {
    for (std::int64_t tap = 0; tap < layout.taps; ++tap) {
      offsets[tap] = place / place_strides[0] * input.strides[0];
      for (int axis = 0; axis < axes && offsets[tap] >= 0; ++axis) {
        const std::int64_t at =
            place / place_strides[axis + 1] % places[axis + 1] - setting("pads", axis, 0) +
            tap / tap_strides[axis + 2] % kernel[axis + 2] * setting("dilations", axis, 1);
        offsets[tap] =
            at >= 0 && at < input.shape[axis + 2] ? offsets[tap] + at * input.strides[axis + 2] : -1;
      }
    }
    for (std::int64_t channel = 0; channel < layout.inputs(); ++channel) {
      for (const std::int64_t offset : offsets)
        groups[channel / layout.span].push_back(
            offset < 0 ? 0 : input.as<float>()[offset + channel * input.strides[1]]);
    }
  }
}

}  // namespace

void draw_rows(const TensorView& input, const data::Padding& padding, std::int64_t count,
               std::mt19937& engine, std::vector<float>& rows) {
  const std::int64_t width = input.shape[input.rank() - 1];
  Integers starts;
  for (const auto [begin, end] : padding.real_values(input.shape, false)) {
    for (std::int64_t start = begin; start < end; start += width) starts.push_back(start);
  }
  for (const std::int64_t row : spread(std::ssize(starts), count, engine))
    rows.insert(rows.end(), input.as<float>() + starts[row], input.as<float>() + starts[row] + width);
}

bool has_plain_inputs(const ir::Weight& weight) {
  ir::Node& node = *weight.use.node;
  return !node.is("ConvTranspose") && node.integer("transA", 0) == 0 &&
         layer_of(node, [](const ir::Node&) { return false; }).has_value();
}

void draw_filter_inputs(const ir::Weight& weight, const TensorView& input, const data::Padding& padding,
                        std::int64_t count, std::mt19937& engine, std::span<std::vector<float>> groups) {
  if (!weight.use.node->is("Conv")) {
    if (input.rank() > 0 && input.shape[input.rank() - 1] == weight.layout.size())
      draw_rows(input, padding, count, engine, groups[0]);
  } else if (input.rank() == weight.constant().shape.size() && input.shape[1] == weight.layout.inputs()) {
    draw_patches(weight, input, count, engine, groups);
  }
}

}  // namespace bitgauge::search
