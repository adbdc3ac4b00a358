// The second input of models such as DETR, which says where in a padded batch each image lies.
#pragma once

#include <span>

#include "bitgauge/tensor.h"
#include "core/input_spec.h"
#include "data/images/image.h"

namespace bitgauge::data {

/// Whether `input` is called pixel_mask, and can be [N, H, W].
bool is_pixel_mask(const InputSpec& input);

/// The shape of the mask for a batch of `rows` images, padded to `size`. A mask whose sides are fixed, as in
/// Optimum's exports, covers the same area at another scale.
Dims pixel_mask_shape(const InputSpec& input, std::int64_t rows, Size size);

/// Writes ones for the pixels of each image and zeros for its padding, into the first rows of `mask`.
void write_pixel_mask(std::span<const Image> images, Size size, Tensor& mask);

}  // namespace bitgauge::data
