#include "operators/kernels/window.h"

#include "core/fail.h"

namespace bitgauge::operators {
namespace {

std::int64_t result_length(const Dims& shape, std::int64_t length, const WindowAxis& axis) {
  const std::int64_t room = length + axis.before + axis.after - axis.reach();
  if (room < 0) fail("its filter is larger than its input of shape {}", to_string(shape));
  return room / axis.stride + 1;
}

}  // namespace

Images::Images(const Dims& shape, const Window& window) {
  if (shape.size() != 3 && shape.size() != 4) fail("it needs 3 or 4 axes, but got {}", to_string(shape));
  count = shape[0];
  height = shape[1];
  width = shape.size() == 4 ? shape[2] : 1;
  channels = shape[shape.size() - 1];
  result_height = result_length(shape, height, window[0]);
  result_width = result_length(shape, width, window[1]);
  if (shape.size() == 3 && result_width != 1) fail("it needs 4 axes, but got {}", to_string(shape));
}

Dims Images::result_shape(Dims shape, std::int64_t filters) const {
  shape[1] = result_height;
  shape[2] = result_width;
  shape[shape.size() - 1] = filters;
  return shape;
}

Band::Band(const Images& images, const Window& window, std::int64_t image, std::int64_t first_row,
           std::int64_t rows)
    : images(images),
      window(window),
      image(image),
      first_result((image * images.result_height + first_row) * images.result_width),
      results(rows * images.result_width),
      top(first_row * window[0].stride - window[0].before),
      height(window[0].inputs_for(rows)),
      width(window[1].inputs_for(images.result_width)) {}

}  // namespace bitgauge::operators
