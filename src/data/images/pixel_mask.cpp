#include "data/images/pixel_mask.h"

#include "core/dispatch.h"

namespace bitgauge::data {

bool is_pixel_mask(const InputSpec& input) {
  return input.name == "pixel_mask" && !input.is_text && (!input.shape || input.shape->size() == 3);
}

Dims pixel_mask_shape(const InputSpec& input, std::int64_t rows, Size size) {
  Dims shape{rows, size.height, size.width};
  for (int axis = 1; input.shape && axis < shape.size(); ++axis) {
    if ((*input.shape)[axis] != InputSpec::dynamic) shape[axis] = (*input.shape)[axis];
  }
  return shape;
}

void write_pixel_mask(std::span<const Image> images, Size size, Tensor& mask) {
  const Size own{mask.shape()[1], mask.shape()[2]};
  dispatch_any(mask.dtype(), [&]<class T>(std::type_identity<T>) {
    T* to = mask.view().as<T>();
    for (const Image& image : images) {
      for (std::int64_t y = 0; y < own.height; ++y) {
        const std::int64_t width =
            y * size.height < image.size().height * own.height ? image.size().width : 0;
        for (std::int64_t x = 0; x < own.width; ++x)
          *to++ = static_cast<T>(x * size.width < width * own.width ? 1.0F : 0.0F);
      }
    }
  });
}

}  // namespace bitgauge::data
