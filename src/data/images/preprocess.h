// From an image file to one row of a batch.
#pragma once

#include <cstdint>
#include <filesystem>

#include "bitgauge/tensor.h"
#include "data/images/image.h"
#include "data/images/recipe.h"

namespace bitgauge::data {

/// The image, resized and cropped as the recipe says. A grey one keeps its single channel.
Image load_fitted(const std::filesystem::path& path, const Recipe& recipe);

/// Writes fitted images in the model's type, channel order and layout.
class PixelWriter {
 public:
  explicit PixelWriter(const Recipe& recipe);
  /// `size` is that of the batch. What a smaller image leaves free, below and to its right, becomes zero.
  void write(const Image& image, Size size, Tensor& batch, std::int64_t row) const;

 private:
  const Recipe& recipe_;
  /// For each channel, what each of the 256 pixel values becomes.
  Tensor table_;
};

}  // namespace bitgauge::data
