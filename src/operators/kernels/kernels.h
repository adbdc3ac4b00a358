// Every kernel. Each copies what it needs of its arguments.
#pragma once

#include <memory>

#include "operators/kernel.h"
#include "operators/kernels/filters.h"

namespace bitgauge::operators {

/// A convolution without groups, or a product with a matrix. Bytes need int8 weights, and their sums are
/// exact.
std::unique_ptr<Kernel> make_product(const Filters& filters);
/// A convolution with one filter for each channel.
std::unique_ptr<Kernel> make_depthwise(const Filters& filters);
/// The largest value under each place of a window.
std::unique_ptr<Kernel> make_maximum(const Window& window, std::int64_t channels, DType type);
/// Zeros in the shape of its input, so that the chain does all the work.
std::unique_ptr<Kernel> make_elementwise();
/// The mean of each sample's channels over all positions, as [samples, 1..., channels].
std::unique_ptr<Kernel> make_average();
/// Each row over its root mean square. With `centres`, it loses its mean first.
std::unique_ptr<Kernel> make_normalisation(float epsilon, bool centres);
/// From queries, keys and values of shape [batch, tokens, heads * size]. A fourth input is added to the
/// scores, and broadcasts to [batch, heads, queries, keys].
std::unique_ptr<Kernel> make_attention(std::int64_t heads, float scale);

}  // namespace bitgauge::operators
