#include "operators/kernels/panel.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/kernels/panel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "operators/kernels/maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::operators::HWY_NAMESPACE {
namespace {

/// Six rows of so many vectors leave just enough registers for the weights.
constexpr int most_vectors = lanes == group ? 4 : 2;

template <Dot dot>
using Sum = std::conditional_t<dot == Dot::floats, Vector, Integers>;

template <Dot dot>
HWY_INLINE Sum<dot> add_product(Sum<dot> sum, Sum<dot> word, Sum<dot> weights) {
  if constexpr (dot == Dot::floats) {
    return hn::MulAdd(word, weights, sum);
  } else {
    if constexpr (dot == Dot::fused_bytes) return add_four_products(sum, word, weights);
    const IntegerTag d;
    const auto left = hn::BitCast(hn::Repartition<std::uint8_t, IntegerTag>(), word);
    const auto right = hn::BitCast(hn::Repartition<std::int8_t, IntegerTag>(), weights);
    if constexpr (dot == Dot::paired_bytes) {
      const hn::Repartition<std::int16_t, IntegerTag> pairs;
      return hn::Add(
          sum, hn::WidenMulPairwiseAdd(d, hn::SatWidenMulPairwiseAdd(pairs, left, right), hn::Set(pairs, 1)));
    } else {
      return hn::SumOfMulQuadAccumulate(d, left, right, sum);
    }
  }
}

/// The sums of `height` rows from `row` on, and `vectors` vectors from `column` on.
template <Dot dot, int height, int vectors>
HWY_NOINLINE void multiply_block(const PanelProduct& product, std::int64_t row, std::int64_t column,
                                 std::span<const std::byte>& ahead) {
  const hn::DFromV<Sum<dot>> d;
  using Word = hn::TFromD<decltype(d)>;
  const auto each = [](const auto& body) HWY_ATTR {
    HWY_UNROLL(8)
    for (int i = 0; i < height; ++i) {
      HWY_UNROLL(4)
      for (int j = 0; j < vectors; ++j) body(i, j);
    }
  };
  float* const first_sum = product.sums + row * product.sums_stride + column;
  const std::int64_t sums_stride = product.sums_stride;

  Sum<dot> sums[height][vectors];
  if (!product.begins) {
    each([&](int i, int j) HWY_ATTR {
      sums[i][j] = hn::BitCast(d, hn::LoadU(Tag(), first_sum + i * sums_stride + j * lanes));
    });
  } else if (product.offsets != nullptr) {
    each([&](int i, int j) HWY_ATTR {
      sums[i][j] = hn::BitCast(d, hn::LoadU(IntegerTag(), product.offsets + column + j * lanes));
    });
  } else {
    each([&](int i, int j) HWY_ATTR { sums[i][j] = hn::Zero(d); });
  }

  const std::int64_t next_vector = lanes == group ? product.group_stride : lanes * word_bytes;
  const std::byte* weights =
      product.weights + column / group * product.group_stride + column % group * word_bytes;
  const std::byte* rows[height];
  HWY_UNROLL(8)
  for (int i = 0; i < height; ++i) rows[i] = product.rows[row + i];

  for (const auto [offset, steps] : product.runs) {
    const std::int64_t fetched = steps * group_bytes;
    const std::byte* coming = ahead.empty() ? weights : ahead.data();
    ahead = ahead.subspan(std::min<std::size_t>(fetched, ahead.size()));
    for (std::int64_t at = offset; at < offset + steps * word_bytes; at += word_bytes) {
      __builtin_prefetch(coming, 0, 2);
      Sum<dot> columns[vectors];
      HWY_UNROLL(4)
      for (int j = 0; j < vectors; ++j)
        columns[j] = hn::Load(d, reinterpret_cast<const Word*>(weights + j * next_vector));
      each([&](int i, int j) HWY_ATTR {
        Word word;
        std::memcpy(&word, rows[i] + at, sizeof word);
        sums[i][j] = add_product<dot>(sums[i][j], hn::Set(d, word), columns[j]);
      });
      weights += group_bytes;
      coming += group_bytes;
    }
  }

  const bool converts = product.ends;
  each([&](int i, int j) HWY_ATTR {
    Vector value = hn::BitCast(Tag(), sums[i][j]);
    if constexpr (dot != Dot::floats) value = converts ? hn::ConvertTo(Tag(), sums[i][j]) : value;
    hn::StoreU(value, Tag(), first_sum + i * sums_stride + j * lanes);
  });
}

template <Dot dot, int vectors>
HWY_INLINE void multiply_columns(const PanelProduct& product, std::int64_t column,
                                 std::span<const std::byte>& ahead) {
  const std::int64_t rows = std::ssize(product.rows);
  std::int64_t row = 0;
  // Four and three rows keep the processor busy, where one after six would not.
  const auto takes = [&](int height) { return rows - row == height || rows - row >= height + 3; };
  if constexpr (vectors < most_vectors) {
    for (; takes(8); row += 8) multiply_block<dot, 8, vectors>(product, row, column, ahead);
  }
  for (; takes(6); row += 6) multiply_block<dot, 6, vectors>(product, row, column, ahead);
  for (; rows - row >= 4; row += 4) multiply_block<dot, 4, vectors>(product, row, column, ahead);
  for (; rows - row >= 3; row += 3) multiply_block<dot, 3, vectors>(product, row, column, ahead);
  for (; row < rows; ++row) multiply_block<dot, 1, vectors>(product, row, column, ahead);
}

template <Dot dot>
std::span<const std::byte> multiply_with(const PanelProduct& product) {
  std::span<const std::byte> ahead = product.ahead;
  if constexpr (most_vectors == 4) {
    if (product.columns == 4 * group) multiply_columns<dot, 4>(product, 0, ahead);
    if (product.columns == 3 * group) multiply_columns<dot, 3>(product, 0, ahead);
    if (product.columns == 2 * group) multiply_columns<dot, 2>(product, 0, ahead);
    if (product.columns == group) multiply_columns<dot, 1>(product, 0, ahead);
  } else {
    constexpr int vectors = lanes > 1 ? most_vectors : 1;
    for (std::int64_t column = 0; column < product.columns; column += vectors * lanes)
      multiply_columns<dot, vectors>(product, column, ahead);
  }
  return ahead;
}

std::span<const std::byte> multiply_panel(const PanelProduct& product) {
  if (product.dot == Dot::floats) return multiply_with<Dot::floats>(product);
  if (product.dot == Dot::paired_bytes) return multiply_with<Dot::paired_bytes>(product);
  if constexpr (HWY_TARGET <= HWY_AVX2) {
    if (product.dot == Dot::fused_bytes) return multiply_with<Dot::fused_bytes>(product);
  }
  return multiply_with<Dot::widened_bytes>(product);
}

void widen_groups(const std::byte* weights, std::int64_t stride, std::int64_t groups, std::int64_t count,
                  float* floats) {
  const hn::Rebind<std::int8_t, Tag> bytes;
  for (; groups-- > 0; weights += stride, floats += count) {
    HWY_UNROLL(4)
    for (std::int64_t at = 0; at < count; at += lanes) {
      const auto narrow = hn::Load(bytes, reinterpret_cast<const std::int8_t*>(weights) + at);
      hn::Store(hn::ConvertTo(Tag(), hn::PromoteTo(IntegerTag(), narrow)), Tag(), floats + at);
    }
  }
}

bool has_fused_dot() {
#if HWY_TARGET <= HWY_AVX3
  return __builtin_cpu_supports("avx512vnni") != 0;
#elif HWY_TARGET == HWY_AVX2
  return __builtin_cpu_supports("avxvnni") != 0;
#else
  return false;
#endif
}

}  // namespace
}  // namespace bitgauge::operators::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge::operators {

HWY_EXPORT(multiply_panel);
HWY_EXPORT(widen_groups);
HWY_EXPORT(has_fused_dot);

void widen(const std::byte* weights, std::int64_t stride, std::int64_t groups, std::int64_t count,
           float* floats) {
  HWY_DYNAMIC_DISPATCH(widen_groups)(weights, stride, groups, count, floats);
}

Dot dot_for_bytes(int largest_weight) {
  constexpr int most_in_pairs = 64;
  if (HWY_DYNAMIC_DISPATCH(has_fused_dot)()) return Dot::fused_bytes;
  return largest_weight <= most_in_pairs ? Dot::paired_bytes : Dot::widened_bytes;
}

std::span<const std::byte> multiply(const PanelProduct& product) {
  return HWY_DYNAMIC_DISPATCH(multiply_panel)(product);
}

}  // namespace bitgauge::operators
#endif
