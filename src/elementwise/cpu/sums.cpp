// Kernels whose results are summed over broadcast axes, as the gradients of broadcast arguments are.
//
// The computation is cut along one axis into tiles, and the tiles are dealt into parts. A sum that keeps the
// axis is complete at the end of each tile. Any other has totals for each part, which are added in order at
// the end. The cut depends on shapes and strides alone, so every number of threads gives the same bits.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <tuple>

#include "core/dispatch.h"
#include "core/parallel.h"
#include "elementwise/cpu/copies.h"
#include "elementwise/cpu/launch.h"

namespace bitgauge::elementwise {
namespace {

constexpr std::int64_t tile_elements = 32768;
constexpr std::int64_t max_parts = 64;

bool is_sum(const Stream& stream) { return stream.role == Stream::Role::add; }

/// The shape of a sum's totals, with 1 for each axis that it sums over.
Dims kept_shape(const Stream& sum, Dims shape) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (sum.strides[axis] == 0) shape[axis] = 1;
  }
  return shape;
}

/// The axes from the outermost in memory to the innermost.
std::vector<int> axis_order(const Dims& strides) {
  std::vector<int> order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int axis) { return std::pair(-std::abs(strides[axis]), axis); });
  return order;
}

/// Dense strides for `shape` in that order, and 0 for an axis of length 1.
Dims packed_strides(const Dims& shape, const std::vector<int>& order) {
  Dims strides = shape;
  std::int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= shape[*axis++]) {
    strides[*axis] = shape[*axis] == 1 ? 0 : stride;
  }
  return strides;
}

struct Cut {
  int axis = 0;
  std::int64_t tile_length = 0;
  std::int64_t tiles = 0;
  std::int64_t parts = 0;
  std::int64_t excess = 0;  ///< By how many totals the scratch passes its budget.
};

Cut cut_along(int axis, const Dims& shape, std::span<const Stream> streams) {
  const std::int64_t size = element_count(shape);
  const std::int64_t length = shape[axis];
  Cut cut{axis, std::clamp<std::int64_t>(tile_elements / (size / length), 1, length)};
  cut.tiles = (length - 1) / cut.tile_length + 1;
  std::int64_t per_tile = 0;
  std::int64_t per_part = 0;
  for (const Stream& stream : streams) {
    if (!is_sum(stream)) continue;
    const std::int64_t totals = element_count(kept_shape(stream, shape));
    if (stream.strides[axis] == 0) {
      per_part += totals;
    } else {
      per_tile += totals / length * cut.tile_length;
    }
  }
  const std::int64_t budget = size / 64 + tile_elements;
  cut.parts = std::clamp<std::int64_t>(budget / std::max<std::int64_t>(per_part, 1), 1,
                                       std::min(cut.tiles, max_parts));
  cut.excess = std::max<std::int64_t>(0, per_tile + per_part - budget);
  return cut;
}

/// Little scratch comes first, then enough parts for the threads, then the outermost axis.
Cut choose_cut(const Dims& shape, std::span<const Stream> streams, const std::vector<int>& order) {
  std::vector<Cut> cuts;
  for (const int axis : order) {
    if (shape[axis] > 1) cuts.push_back(cut_along(axis, shape, streams));
  }
  return std::ranges::min(
      cuts, {}, [](const Cut& cut) { return std::pair(cut.excess, -std::min<std::int64_t>(cut.parts, 16)); });
}

class Summation {
 public:
  Summation(KernelCache& kernels, DType arithmetic, const Dims& shape, std::span<const Stream> streams)
      : kernels_(kernels),
        arithmetic_(arithmetic),
        shape_(shape),
        streams_(streams),
        order_(axis_order(leading_strides(shape, streams))),
        cut_(choose_cut(shape, streams, order_)),
        totals_(cut_.parts, std::vector<std::vector<double>>(streams.size())) {}

  void run(const Executor& executor) {
    parallel_parts(executor, cut_.tiles, cut_.parts,
                   [&](std::int64_t part, std::int64_t begin, std::int64_t end) {
                     for (std::int64_t tile = begin; tile < end; ++tile) run_tile(tile, totals_[part]);
                   });
    for (std::size_t k = 0; k < streams_.size(); ++k) {
      if (!is_sum(streams_[k]) || keeps_axis(k)) continue;
      std::vector<double>& total = totals_[0][k];
      for (const auto& part : std::span(totals_).subspan(1)) {
        std::ranges::transform(total, part[k], total.begin(), std::plus());
      }
      store(total, shape_, streams_[k]);
    }
  }

 private:
  bool keeps_axis(std::size_t stream) const { return streams_[stream].strides[cut_.axis] != 0; }

  void store(std::vector<double>& totals, const Dims& shape, const Stream& result) const {
    const Dims kept = kept_shape(result, shape);
    store_totals(totals.data(), packed_strides(kept, order_), kept, result);
  }

  void run_tile(std::int64_t tile, std::vector<std::vector<double>>& totals) const {
    const std::int64_t start = tile * cut_.tile_length;
    Dims shape = shape_;
    shape[cut_.axis] = std::min(cut_.tile_length, shape_[cut_.axis] - start);
    std::vector<Stream> slices(streams_.begin(), streams_.end());
    for (Stream& slice : slices) {
      slice.data += start * slice.strides[cut_.axis] * static_cast<std::int64_t>(size_of(slice.dtype));
    }

    std::vector<Stream> redirected = slices;
    for (std::size_t k = 0; k < slices.size(); ++k) {
      if (!is_sum(slices[k])) continue;
      const Dims kept = kept_shape(slices[k], shape);
      totals[k].resize(element_count(kept));
      redirected[k] = {Stream::Role::add, DType::float64, reinterpret_cast<std::byte*>(totals[k].data()),
                       packed_strides(kept, order_)};
    }
    Walk(kernels_, arithmetic_, shape, redirected).run(0, element_count(shape));

    for (std::size_t k = 0; k < slices.size(); ++k) {
      if (!is_sum(slices[k]) || !keeps_axis(k)) continue;
      store(totals[k], shape, slices[k]);
      totals[k] = std::vector<double>();
    }
  }

  KernelCache& kernels_;
  DType arithmetic_;
  const Dims& shape_;
  std::span<const Stream> streams_;
  std::vector<int> order_;
  Cut cut_;
  std::vector<std::vector<std::vector<double>>> totals_;  // By part, then by stream.
};

}  // namespace

void store_totals(double* totals, const Dims& from, const Dims& shape, const Stream& result) {
  const StridedLoop loop(shape, std::array{from, result.strides});
  dispatch_float(result.dtype, "elementwise", [&]<class Stored>(std::type_identity<Stored>) {
    loop.for_each_run(0, loop.size(), [&](std::span<const std::int64_t> offsets, std::int64_t count) {
      for (std::int64_t k = 0; k < count; ++k) {
        const std::int64_t to = offsets[1] + k * loop.run_stride(1);
        scatter<double, Stored>(totals + offsets[0] + k * loop.run_stride(0),
                                result.data + to * std::int64_t{sizeof(Stored)}, 0, 1);
      }
    });
  });
}

void launch_with_sums(KernelCache& kernels, DType arithmetic, const Dims& shape,
                      std::span<const Stream> streams, const Executor& executor) {
  Summation(kernels, arithmetic, shape, streams).run(executor);
}

}  // namespace bitgauge::elementwise
