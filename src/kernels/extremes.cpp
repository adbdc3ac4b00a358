#include "kernels/extremes.h"

#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "core/dispatch.h"
#include "core/parallel.h"
#include "kernels/channels.h"
#include "kernels/cuda/extremes.h"
#include "kernels/dense_blocks.h"
#include "kernels/prefetch.h"
#include "kernels/queue_for_floats.h"

#ifndef BITGAUGE_KERNELS_EXTREMES_ONCE
#define BITGAUGE_KERNELS_EXTREMES_ONCE
namespace bitgauge {
namespace {

template <class T>
void scan_scalars(const T* values, std::int64_t count, std::int64_t stride, kernels::Extremes& found) {
  for (std::int64_t index = 0; index < count; ++index) {
    const double value = static_cast<Accumulate<T>>(values[index * stride]);
    found.merge(std::isfinite(value) ? kernels::Extremes{value, value} : kernels::Extremes{.non_finite = 1});
  }
}

/// The extremes of each channel so far, in two parts: what vectors found, and what had to be read with care.
template <class Real>
struct Columns {
  /// Room for a whole vector at the last channel.
  static constexpr std::int64_t padding = 512;

  explicit Columns(std::int64_t channels)
      : lows(channels + padding, INFINITY), highs(channels + padding, -INFINITY), careful(channels) {}

  std::vector<Real> lows;
  std::vector<Real> highs;
  std::vector<kernels::Extremes> careful;
};

}  // namespace
}  // namespace bitgauge
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/extremes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::HWY_NAMESPACE {
namespace {

template <class T>
void scan_carefully(const T* values, std::int64_t count, kernels::Extremes& found) {
  const hn::ScalableTag<Accumulate<T>> d;
  const std::int64_t lanes = hn::Lanes(d);
  auto low = hn::Inf(d);
  auto high = hn::Neg(low);
  std::int64_t finite_count = 0;
  for (std::int64_t index = 0; index < count; index += lanes) {
    const std::int64_t taken = std::min(lanes, count - index);
    const auto x = load_wide(d, values + index, taken);
    const auto finite = hn::And(hn::IsFinite(x), hn::FirstN(d, taken));
    low = hn::Min(low, hn::IfThenElse(finite, x, low));
    high = hn::Max(high, hn::IfThenElse(finite, x, high));
    finite_count += hn::CountTrue(d, finite);
  }
  found.merge({hn::ReduceMin(d, low), hn::ReduceMax(d, high), count - finite_count});
}

// Assumes that all is finite, and keeps a sum to learn whether it was. `count` is at least two vectors.
template <class T>
bool scan_hopefully(const T* values, std::int64_t count, kernels::Extremes& found) {
  const hn::ScalableTag<Accumulate<T>> d;
  const std::int64_t lanes = hn::Lanes(d);
  // The last pair may overlap the others, which changes no extreme.
  const auto last = load_wide(d, values + count - lanes);
  const auto before_last = load_wide(d, values + count - 2 * lanes);
  auto low = hn::Min(last, before_last);
  auto high = hn::Max(last, before_last);
  auto sum = hn::Add(last, before_last);
  std::int64_t index = 0;
  for (; index + 4 * lanes <= count; index += 4 * lanes) {
    kernels::prefetch_ahead(values + index, 4 * lanes);
    const auto a = load_wide(d, values + index);
    const auto b = load_wide(d, values + index + lanes);
    const auto c = load_wide(d, values + index + 2 * lanes);
    const auto e = load_wide(d, values + index + 3 * lanes);
    low = hn::Min(low, hn::Min(hn::Min(a, b), hn::Min(c, e)));
    high = hn::Max(high, hn::Max(hn::Max(a, b), hn::Max(c, e)));
    sum = hn::Add(sum, hn::Add(hn::Add(a, b), hn::Add(c, e)));
  }
  for (; index + 2 * lanes < count; index += lanes) {
    const auto x = load_wide(d, values + index);
    low = hn::Min(low, x);
    high = hn::Max(high, x);
    sum = hn::Add(sum, x);
  }
  if (!hn::AllTrue(d, hn::IsFinite(sum))) return false;
  found.merge({hn::ReduceMin(d, low), hn::ReduceMax(d, high)});
  return true;
}

template <class T>
void scan(const T* values, std::int64_t count, kernels::Extremes& found) {
  // A block that has to be read again is still in the first-level cache.
  constexpr std::int64_t block = 4096;
  const std::int64_t lanes = hn::Lanes(hn::ScalableTag<Accumulate<T>>());
  for (std::int64_t start = 0; start < count; start += block) {
    const std::int64_t length = std::min(block, count - start);
    if (length < 2 * lanes || !scan_hopefully(values + start, length, found)) {
      scan_carefully(values + start, length, found);
    }
  }
}

// For channels that lie side by side: `rows` rows, `row_stride` apart, each with one value for every channel.
// A vector of channels stays in registers while it runs down a band of rows.
template <class T>
void scan_columns(const T* values, std::int64_t rows, std::int64_t row_stride,
                  Columns<Accumulate<T>>& found) {
  constexpr std::int64_t band = 16;
  const hn::ScalableTag<Accumulate<T>> d;
  const std::int64_t lanes = hn::Lanes(d);
  const std::int64_t channels = std::ssize(found.careful);
  for (std::int64_t first = 0; first < rows; first += band) {
    const std::int64_t height = std::min(band, rows - first);
    for (std::int64_t channel = 0; channel < channels; channel += lanes) {
      const T* const top = values + first * row_stride + channel;
      const std::int64_t width = std::min(lanes, channels - channel);
      auto low = hn::LoadU(d, &found.lows[channel]);
      auto high = hn::LoadU(d, &found.highs[channel]);
      auto sum = hn::Zero(d);
      for (std::int64_t row = 0; row < height; ++row) {
        const T* const from = top + row * row_stride;
        const auto x = width == lanes ? load_wide(d, from) : load_wide(d, from, width);
        low = hn::Min(low, x);
        high = hn::Max(high, x);
        sum = hn::Add(sum, x);
      }
      if (hn::AllTrue(d, hn::IsFinite(sum))) {
        hn::StoreU(low, d, &found.lows[channel]);
        hn::StoreU(high, d, &found.highs[channel]);
        continue;
      }
      for (std::int64_t k = 0; k < width; ++k)
        scan_scalars(top + k, height, row_stride, found.careful[channel + k]);
    }
  }
}

}  // namespace
}  // namespace bitgauge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge {
namespace {

using kernels::Extremes;

constexpr std::int64_t grain = 1 << 15;

template <class T>
void scan_dense(const T* values, std::int64_t count, Extremes& found) {
  HWY_EXPORT_T(scans, scan<T>);
  HWY_DYNAMIC_DISPATCH_T(scans)(values, count, found);
}

/// Merges what `scan_part(begin, end)` finds for each thread's share of `size` items.
template <class ScanPart>
std::vector<Extremes> merge_parts(const Executor& executor, std::int64_t size, std::int64_t part_grain,
                                  const ScanPart& scan_part) {
  std::vector<std::vector<Extremes>> parts(part_count(executor, size, part_grain));
  parallel_parts(executor, size, std::ssize(parts),
                 [&](auto part, auto begin, auto end) { parts[part] = scan_part(begin, end); });
  std::vector<Extremes> all = std::move(parts.front());
  for (std::size_t channel = 0; channel < all.size(); ++channel) {
    for (std::size_t part = 1; part < parts.size(); ++part) all[channel].merge(parts[part][channel]);
    // Which zero a minimum returns depends on the order of its arguments; adding +0 leaves only one.
    all[channel].min += 0.0;
    all[channel].max += 0.0;
  }
  return all;
}

template <class T>
std::vector<Extremes> scan_adjacent_channels(TensorView tensor, int axis, const Executor& executor) {
  HWY_EXPORT_T(scans, scan_columns<T>);
  const std::int64_t channels = std::exchange(tensor.shape[axis], 1);
  const StridedLoop rows(tensor);
  // With few rows to a thread, merging its results would cost more than it saved.
  return merge_parts(
      executor, rows.size(), std::max<std::int64_t>(grain / channels, 32), [&](auto begin, auto end) {
        Columns<Accumulate<T>> found(channels);
        rows.for_each_run(begin, end, [&](auto offsets, std::int64_t count) {
          HWY_DYNAMIC_DISPATCH_T(scans)(tensor.as<T>() + offsets[0], count, rows.run_stride(0), found);
        });
        for (std::int64_t k = 0; k < channels; ++k) found.careful[k].merge({found.lows[k], found.highs[k]});
        return std::move(found.careful);
      });
}

template <class T>
std::vector<Extremes> scan_separate_channels(const TensorView& tensor, int axis, const Executor& executor) {
  const StridedLoop loop(tensor.shape,
                         std::array{tensor.strides, kernels::channel_strides(tensor.shape, axis)});
  const std::int64_t stride = loop.run_stride(0);
  return merge_parts(executor, loop.size(), std::max(grain, 32 * tensor.shape[axis]),
                     [&](auto begin, auto end) {
                       std::vector<Extremes> found(tensor.shape[axis]);
                       loop.for_each_run(begin, end, [&](auto offsets, std::int64_t count) {
                         const T* const values = tensor.as<T>() + offsets[0];
                         if (loop.run_stride(1) != 0) {
                           for (std::int64_t k = 0; k < count; ++k)
                             scan_scalars(values + k * stride, 1, 0, found[offsets[1] + k]);
                         } else if (stride == 1 && count >= 8) {
                           scan_dense(values, count, found[offsets[1]]);
                         } else {
                           scan_scalars(values, count, stride, found[offsets[1]]);
                         }
                       });
                       return found;
                     });
}

}  // namespace

Extremes kernels::find_extremes(const TensorView& tensor, const Executor& executor) {
  if (const auto queue = queue_for_floats(tensor, executor, "observe")) {
    return download_extremes(*queue, scan_parts(*queue, tensor, std::nullopt)).front();
  }
  const StridedLoop loop(tensor);
  return dispatch_float(tensor.dtype, "observe", [&]<class T>(std::type_identity<T>) {
    const auto scan_part = [&](auto begin, auto end) {
      Extremes found;
      for_each_dense_block(loop, tensor.as<T>(), begin, end,
                           [&](const T* values, std::int64_t count) { scan_dense(values, count, found); });
      return std::vector{found};
    };
    return merge_parts(executor, loop.size(), grain, scan_part).front();
  });
}

std::vector<Extremes> kernels::find_channel_extremes(const TensorView& tensor, int axis,
                                                     const Executor& executor) {
  if (const auto queue = queue_for_floats(tensor, executor, "observe")) {
    return download_extremes(*queue, scan_parts(*queue, tensor, axis));
  }
  if (tensor.shape[axis] == 1) return {find_extremes(tensor, executor)};
  return dispatch_float(tensor.dtype, "observe", [&]<class T>(std::type_identity<T>) {
    return tensor.strides[axis] == 1 && tensor.size() > 0 ? scan_adjacent_channels<T>(tensor, axis, executor)
                                                          : scan_separate_channels<T>(tensor, axis, executor);
  });
}

}  // namespace bitgauge
#endif
