#include "kernels/products.h"

#include <algorithm>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bitgauge::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// A tile is this many rows of two vectors. With its operands that fills the 16 registers of AVX2.
constexpr std::int64_t tile_rows = 6;
/// So deep a strip of each operand stays in the first cache.
constexpr std::int64_t most_depth = 256;

/// Copies `count` columns of each row side by side, and fills them up to `width` with zeros.
void pack(const float* from, std::int64_t stride, std::int64_t depth, std::int64_t count, std::int64_t width,
          float* to) {
  for (std::int64_t k = 0; k < depth; ++k)
    std::fill(std::copy_n(from + k * stride, count, to + k * width), to + (k + 1) * width, 0.0F);
}

void add_tile(Strided<float> sums, const float* left, const float* right, const ProductShape& shape,
              float factor) {
  const hn::ScalableTag<float> tag;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(tag));
  using Vector = decltype(hn::Zero(tag));
  // Vectors of scalable size cannot stand in an array.
  Vector a0 = hn::Zero(tag), a1 = a0, a2 = a0, a3 = a0, a4 = a0, a5 = a0;
  Vector b0 = a0, b1 = a0, b2 = a0, b3 = a0, b4 = a0, b5 = a0;
  const auto each_row = [&](const auto& body) HWY_ATTR {
    body(0, a0, b0);
    body(1, a1, b1);
    body(2, a2, b2);
    body(3, a3, b3);
    body(4, a4, b4);
    body(5, a5, b5);
  };
  for (std::int64_t k = 0; k < shape.depth; ++k) {
    const Vector first = hn::LoadU(tag, right + 2 * k * lanes);
    const Vector second = hn::LoadU(tag, right + (2 * k + 1) * lanes);
    each_row([&](int row, Vector& a, Vector& b) HWY_ATTR {
      const Vector scalar = hn::Set(tag, left[k * tile_rows + row]);
      a = hn::MulAdd(scalar, first, a);
      b = hn::MulAdd(scalar, second, b);
    });
  }
  const auto add = [&](int row, std::int64_t at, Vector sum) HWY_ATTR {
    if (row >= shape.rows || at >= shape.columns) return;
    float* const place = sums.values + row * sums.stride + at;
    const auto count = static_cast<std::size_t>(shape.columns - at);
    hn::StoreN(hn::MulAdd(hn::Set(tag, factor), sum, hn::LoadN(tag, place, count)), tag, place, count);
  };
  each_row([&](int row, Vector& a, Vector& b) HWY_ATTR {
    add(row, 0, a);
    add(row, lanes, b);
  });
}

HWY_FLATTEN void add_tiles(Strided<float> sums, Strided<const float> left, Strided<const float> right,
                           const ProductShape& shape, float factor) {
  const auto width = 2 * static_cast<std::int64_t>(hn::Lanes(hn::ScalableTag<float>()));
  const std::int64_t room = std::min(shape.depth, most_depth);
  std::vector<float> lefts((shape.rows + tile_rows) * room);
  std::vector<float> rights(width * room);
  for (std::int64_t k = 0; k < shape.depth; k += most_depth) {
    const std::int64_t depth = std::min(most_depth, shape.depth - k);
    for (std::int64_t m = 0; m < shape.rows; m += tile_rows) {
      pack(left.values + k * left.stride + m, left.stride, depth, std::min(tile_rows, shape.rows - m),
           tile_rows, &lefts[m * depth]);
    }
    for (std::int64_t n = 0; n < shape.columns; n += width) {
      const std::int64_t columns = std::min(width, shape.columns - n);
      pack(right.values + k * right.stride + n, right.stride, depth, columns, width, rights.data());
      for (std::int64_t m = 0; m < shape.rows; m += tile_rows) {
        add_tile({sums.values + m * sums.stride + n, sums.stride}, &lefts[m * depth], rights.data(),
                 {shape.rows - m, columns, depth}, factor);
      }
    }
  }
}

}  // namespace
}  // namespace bitgauge::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge::kernels {

HWY_EXPORT(add_tiles);

void add_products(Strided<float> sums, Strided<const float> left, Strided<const float> right,
                  const ProductShape& shape, float factor) {
  HWY_DYNAMIC_DISPATCH(add_tiles)(sums, left, right, shape, factor);
}

}  // namespace bitgauge::kernels
#endif
