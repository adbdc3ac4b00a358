#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kernels/cuda/extremes.h"
#include "kernels/cuda/merge_parts.h"
#include "kernels/cuda/values.h"

namespace bitgauge::kernels {
namespace {

using device::divide_up;

/// The extremes of fewer than 2^32 values, in their own precision: most GPUs are slow in float64.
template <class Real>
struct Found {
  Real min = INFINITY;
  Real max = -INFINITY;
  std::uint32_t non_finite = 0;

  BITGAUGE_HOST_DEVICE void take(Real value) {
    merge(std::isfinite(value) ? Found{value, value, 0} : Found{INFINITY, -INFINITY, 1});
  }
  BITGAUGE_HOST_DEVICE void merge(const Found& other) {
    min = std::fmin(min, other.min);
    max = std::fmax(max, other.max);
    non_finite += other.non_finite;
  }
  BITGAUGE_HOST_DEVICE Extremes widened() const { return {min, max, non_finite}; }
};

/// Output `part * channels + channel` is one part of one channel.
template <class T>
struct ScanChannels {
  using Value = Found<Accumulate<T>>;
  /// Those of channel 0.
  Values<T> values;
  std::int64_t channels;
  std::int64_t channel_stride;
  std::int64_t parts;
  Extremes* found;
  Switch enabled;

  BITGAUGE_HOST_DEVICE Value gather(std::int64_t output, int lane, int lanes) const {
    Value mine;
    if (!enabled.on()) return mine;
    const auto [part, channel] = device::divide(output, channels);
    values.for_each(channel * channel_stride, part * lanes + lane, parts * lanes,
                    [&](T value) { mine.take(device::widen(value)); });
    return mine;
  }
  BITGAUGE_HOST_DEVICE Value combine(Value all, const Value& other) const {
    all.merge(other);
    return all;
  }
  BITGAUGE_HOST_DEVICE void finish(std::int64_t output, const Value& all) const {
    const auto [part, channel] = device::divide(output, channels);
    found[channel * parts + part] = all.widened();
  }
};

/// For channels that lie side by side. A column is a pack of them, which a thread follows down the rows.
template <class T>
struct ScanColumns {
  static constexpr int width = device::pack_size<T>;
  using Value = std::array<Found<Accumulate<T>>, width>;
  const T* data;
  device::Walk<1> rows;
  std::int64_t columns;
  std::int64_t parts;
  Extremes* found;
  Switch enabled;

  BITGAUGE_HOST_DEVICE Value gather(std::int64_t output, int lane, int lanes) const {
    Value mine;
    if (!enabled.on()) return mine;
    const auto [part, column] = device::divide(output, columns);
    const std::int64_t step = parts * lanes;
    for (std::int64_t first = part * lanes + lane; first < rows.size; first += loads_at_once * step) {
      device::Pack<T> loaded[loads_at_once];
      BITGAUGE_UNROLL
      for (int k = 0; k < loads_at_once; ++k) {
        const std::int64_t row = first + k * step < rows.size ? first + k * step : first;
        loaded[k] = device::Pack<T>::load(data + rows[row][0] + column * width);
      }
      BITGAUGE_UNROLL
      for (int k = 0; k < loads_at_once; ++k) {
        if (first + k * step >= rows.size) break;
        BITGAUGE_UNROLL
        for (int each = 0; each < width; ++each) mine[each].take(device::widen(loaded[k].at[each]));
      }
    }
    return mine;
  }
  BITGAUGE_HOST_DEVICE Value combine(Value all, const Value& other) const {
    BITGAUGE_UNROLL
    for (int each = 0; each < width; ++each) all[each].merge(other[each]);
    return all;
  }
  BITGAUGE_HOST_DEVICE void finish(std::int64_t output, const Value& all) const {
    const auto [part, column] = device::divide(output, columns);
    for (int each = 0; each < width; ++each)
      found[(column * width + each) * parts + part] = all[each].widened();
  }
};

struct Store {
  Extremes* to;
  BITGAUGE_HOST_DEVICE void operator()(std::int64_t channel, const Extremes& all) const { to[channel] = all; }
};

/// Cuts `items` channels or columns, which take `loads` loads each, into enough parts to fill the device.
device::Reduction cut(const device::Queue& queue, std::int64_t items, std::int64_t loads, bool interleaved) {
  const auto power_above = [](std::int64_t count) {
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
  };
  const std::int64_t side_by_side = interleaved ? std::min<std::int64_t>(power_above(items), 32) : 1;
  const std::int64_t useful_threads = divide_up(loads, loads_at_once);
  const std::int64_t lanes = std::min(device::block_threads / side_by_side, power_above(useful_threads));
  // Whole waves, whether 2, 3, 4 or 6 blocks fit a multiprocessor at once.
  const std::int64_t blocks = 12 * queue.facts().multiprocessors;
  const std::int64_t parts =
      std::min(blocks * device::block_threads / lanes / items, divide_up(useful_threads, lanes));
  // A load has at most 8 values, so this keeps a part's count within 32 bits.
  return {items * std::max(parts, (loads >> 28) + 1), lanes, interleaved};
}

template <class T>
void scan(const device::Queue& queue, const TensorView& first_channel, std::int64_t stride, Switch enabled,
          PartialExtremes& partial) {
  constexpr int width = device::pack_size<T>;
  const Values<T> values(first_channel, stride);
  const std::int64_t channels = partial.channels;
  const bool adjacent = stride == 1;
  const bool by_columns = adjacent && channels % width == 0 && device::is_aligned(values.data) &&
                          values.walk.steps_by(0, width, 0);
  const std::int64_t items = by_columns ? channels / width : channels;
  const device::Reduction reduction = cut(queue, items, values.loads(), adjacent);
  partial.parts = reduction.outputs / items;
  partial.found = queue.allocate<Extremes>(channels * partial.parts);
  Extremes* const found = partial.found.get();
  if (by_columns) {
    device::reduce(queue, reduction,
                   ScanColumns<T>{values.data, values.walk, items, partial.parts, found, enabled});
  } else {
    device::reduce(queue, reduction,
                   ScanChannels<T>{values, channels, stride, partial.parts, found, enabled});
  }
}

}  // namespace

PartialExtremes scan_parts(const device::Queue& queue, const TensorView& tensor, std::optional<int> axis,
                           Switch enabled) {
  PartialExtremes partial{axis ? tensor.shape[*axis] : 1};
  if (tensor.size() == 0) return partial;
  TensorView first_channel = tensor;
  if (axis) first_channel.shape[*axis] = 1;
  const std::int64_t stride = axis && partial.channels > 1 ? tensor.strides[*axis] : 0;
  device::with_float_type(tensor.dtype, [&]<class T>(std::type_identity<T>) {
    scan<T>(queue, first_channel, stride, enabled, partial);
  });
  return partial;
}

std::vector<Extremes> download_extremes(const device::Queue& queue, const PartialExtremes& partial) {
  const auto merged = queue.allocate<Extremes>(partial.channels);
  merge_parts(queue, partial, Store{merged.get()});
  std::vector<Extremes> all(partial.channels);
  queue.download(std::span(all), merged.get());
  return all;
}

}  // namespace bitgauge::kernels
