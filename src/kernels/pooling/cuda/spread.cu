// Backward from a small gradient. Writing is cheap beside finding the windows, so planes share that work.
#include "device/skeletons.h"
#include "kernels/pooling/cuda/windows.h"

namespace bitgauge::pooling::cuda {
namespace {

template <class T, int n>
struct Spread {
  using Real = Accumulate<T>;
  /// The planes of one thread.
  static constexpr int group = n > 1 ? 4 : 8;

  const T* source;
  T* target;
  FastAxis<int> batch, planes, depth, height, width;
  Divisor<int> packs, groups;
  int count;
  Real scale, unscale;

  BITGAUGE_HOST_DEVICE void operator()(std::int64_t thread, std::int64_t threads) const {
    for (std::int64_t index = thread; index < count; index += threads) write(static_cast<int>(index));
  }

  BITGAUGE_HOST_DEVICE void write(int rest) const {
    const int w = packs.take(rest) * n, h = height.target.take(rest), d = depth.target.take(rest),
              first_plane = groups.take(rest) * group;
    const int last = planes.target.value() - 1 - first_plane;
    const Span<int> rows = height.window(h), slices = depth.window(d), tail = width.window(w + n - 1);
    const T* const from = source + (rest * batch.source_stride + first_plane * planes.source_stride);

    Real sums[group][n] = {};
    BITGAUGE_NO_UNROLL
    for (int x = width.window(w).begin; x < tail.begin + tail.length; ++x) {
      const Span<int> reach = width.fan_out(x);
      Real column[group] = {};
      BITGAUGE_NO_UNROLL
      for (int z = slices.begin; z < slices.begin + slices.length; ++z) {
        const int area = reach.length * depth.fan_out(z).length;
        BITGAUGE_NO_UNROLL
        for (int y = rows.begin; y < rows.begin + rows.length; ++y) {
          const int offset = z * depth.source_stride + y * height.source_stride + x * width.source_stride;
          const Real weight = scale / static_cast<Real>(area * height.fan_out(y).length);
          BITGAUGE_UNROLL
          for (int k = 0; k < group; ++k) {
            // Planes beyond the last read it again, which spares the loads a branch.
            const T value = from[offset + (k < last ? k : last) * planes.source_stride];
            column[k] = std::fma(device::widen(value), weight, column[k]);
          }
        }
      }
      BITGAUGE_UNROLL
      for (int i = 0; i < n; ++i) {
        if (n > 1 && static_cast<unsigned>(w + i - reach.begin) >= static_cast<unsigned>(reach.length))
          continue;
        BITGAUGE_UNROLL
        for (int k = 0; k < group; ++k) sums[k][i] += column[k];
      }
    }

    T* const to = target + (rest * batch.target_stride + first_plane * planes.target_stride +
                            d * depth.target_stride + h * height.target_stride + w * width.target_stride);
    BITGAUGE_UNROLL
    for (int k = 0; k < group; ++k) {
      Pack<T, n> pack;
      BITGAUGE_UNROLL
      for (int i = 0; i < n; ++i) pack.at[i] = device::narrow<T>(sums[k][i] * unscale);
      if (k <= last) pack.store(to + k * planes.target_stride);
    }
  }
};

template <class T, int n>
void run(const device::Queue& queue, const Job& job) {
  const std::int64_t packs = job.width.target / n;
  const std::int64_t groups = device::divide_up(job.planes.target, Spread<T, n>::group);
  const std::int64_t count = job.batch.target * groups * job.depth.target * job.height.target * packs;
  const auto scale = scale_for<Accumulate<T>>(largest_window(job));
  device::map(queue, count,
              Spread<T, n>{static_cast<const T*>(job.source), static_cast<T*>(job.target), job.batch,
                           job.planes, job.depth, job.height, job.width, Divisor<int>(packs),
                           Divisor<int>(groups), static_cast<int>(count), scale, 1 / scale});
}

}  // namespace

void spread(const device::Queue& queue, const Job& job, bool packed) {
  device::with_float_type(job.source_type, [&]<class T>(std::type_identity<T>) {
    if (packed) return run<T, device::pack_size<T>>(queue, job);
    run<T, 1>(queue, job);
  });
}

}  // namespace bitgauge::pooling::cuda
