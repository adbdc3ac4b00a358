// Any job: the lanes of a result, or of a piece of it, sum its window where it lies.
#include "device/skeletons.h"
#include "kernels/pooling/cuda/windows.h"

namespace bitgauge::pooling::cuda {
namespace {

template <class T, int n, class Index>
struct Gather {
  using Real = Accumulate<T>;
  using Point = std::array<Index, 3>;

  /// It carries what `finish` needs, which spares that the divisions.
  struct Value {
    std::array<Real, n> sums;
    Real divisor;
    Index offset;
  };

  const T* source;
  void* target;
  DType target_type;
  FastAxis<Index> batch, planes, depth, height, width, inner;
  Divisor<Index> pieces;
  Real scale;
  /// Times the packs in a window going forward, this gives the divisor.
  Real unit;
  bool backward;
  /// Whether the elements of a pack go to one result.
  bool joins_pack;
  /// Whether they go to an aligned pack of the same type, or else how far apart they go.
  bool stores_pack;
  Index element_stride;

  BITGAUGE_HOST_DEVICE Value gather(std::int64_t output, int lane, int lanes) const {
    auto rest = static_cast<Index>(output);
    const Index c = inner.target.take(rest), piece = pieces.take(rest), w = width.target.take(rest),
                h = height.target.take(rest), d = depth.target.take(rest), plane = planes.target.take(rest);
    const Span<Index> columns = width.window(w), rows = height.window(h), slices = depth.window(d);
    const T* const corner =
        source + (rest * batch.source_stride + plane * planes.source_stride + c * inner.source_stride +
                  slices.begin * depth.source_stride + rows.begin * height.source_stride +
                  columns.begin * width.source_stride);

    Value value{};
    value.divisor = backward ? unit : unit * static_cast<Real>(columns.length * rows.length * slices.length);
    value.offset = rest * batch.target_stride + plane * planes.target_stride + c * inner.target_stride +
                   d * depth.target_stride + h * height.target_stride +
                   (w * pieces.value() + piece) * width.target_stride;
    Share<Index, 3> share({columns.length, rows.length, slices.length}, piece * lanes + lane,
                          pieces.value() * lanes);
    const auto offset = [&](const Point& at) {
      return at[0] * width.source_stride + at[1] * height.source_stride + at[2] * depth.source_stride;
    };
    share.add(value.sums, corner, offset, [&](const Point& at) {
      if (!backward) return scale;
      return scale / static_cast<Real>(width.fan_out(columns.begin + at[0]).length *
                                       height.fan_out(rows.begin + at[1]).length *
                                       depth.fan_out(slices.begin + at[2]).length);
    });
    return value;
  }

  BITGAUGE_HOST_DEVICE Value combine(Value first, const Value& second) const {
    BITGAUGE_UNROLL
    for (int i = 0; i < n; ++i) first.sums[i] += second.sums[i];
    return first;
  }

  BITGAUGE_HOST_DEVICE void finish(std::int64_t, Value value) const {
    if (n > 1 && stores_pack) {
      Pack<T, n> pack;
      BITGAUGE_UNROLL
      for (int i = 0; i < n; ++i) pack.at[i] = device::narrow<T>(value.sums[i] / value.divisor);
      pack.store(static_cast<T*>(target) + value.offset);
      return;
    }
    // Shifting the sums down keeps them in registers, with one copy of the code that stores.
    const auto shift = [&] {
      BITGAUGE_UNROLL
      for (int i = 0; i + 1 < n; ++i) value.sums[i] = value.sums[i + 1];
    };
    if (joins_pack) {
      BITGAUGE_UNROLL
      for (int i = 1; i < n; ++i) value.sums[0] += value.sums[i];
    }
    BITGAUGE_NO_UNROLL
    for (int i = 0; i < (joins_pack ? 1 : n); ++i, shift()) {
      store(target, target_type, value.offset + i * element_stride, value.sums[0], value.divisor);
    }
  }
};

template <class T, int n, class Index>
void run(const device::Queue& queue, const Job& job, const Gathering& plan) {
  using Real = Accumulate<T>;
  const bool joins_pack = plan.packing == Packing::width;
  const int joined = joins_pack ? n : 1;
  const Real scale = scale_for<Real>(largest_window(job) * joined);
  const std::int64_t element_stride = job.inner.target_stride / n;
  const Gather<T, n, Index> body{static_cast<const T*>(job.source),
                                 job.target,
                                 job.target_type,
                                 job.batch,
                                 job.planes,
                                 job.depth,
                                 job.height,
                                 job.width,
                                 job.inner,
                                 Divisor<Index>(plan.pieces),
                                 scale,
                                 scale * joined / plan.pieces,
                                 job.backward,
                                 joins_pack,
                                 plan.stores_packs,
                                 static_cast<Index>(element_stride)};
  device::reduce(queue, {target_count(job) * plan.pieces, plan.lanes, job.inner.target > 1}, body);
}

}  // namespace

void gather(const device::Queue& queue, const Job& job, const Gathering& plan) {
  device::with_float_type(job.source_type, [&]<class T>(std::type_identity<T>) {
    if (!plan.narrow) return run<T, 1, std::int64_t>(queue, job, plan);
    if (plan.packing == Packing::none) return run<T, 1, std::int32_t>(queue, job, plan);
    run<T, device::pack_size<T>, std::int32_t>(queue, job, plan);
  });
}

}  // namespace bitgauge::pooling::cuda
