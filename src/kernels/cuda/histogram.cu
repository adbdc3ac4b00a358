#include <cmath>

#include "core/value_formulas.h"
#include "device/skeletons.h"
#include "kernels/cuda/histogram.h"
#include "kernels/cuda/values.h"

namespace bitgauge::kernels {
namespace {

/// More bins than fit shared memory are counted in device memory, where so many rarely collide.
constexpr int most_shared_bins = device::most_shared_bytes / sizeof(std::uint32_t);

template <class T>
struct CountBins {
  static constexpr bool prepares = false;
  Values<T> values;
  const formulas::Interval* range;
  std::int64_t* counts;
  std::int32_t bins;

  BITGAUGE_HOST_DEVICE void count(std::int64_t thread, std::int64_t threads, std::uint32_t* shared) const {
    const formulas::Bins formula(*range, bins);
    const auto add = [&](float value, std::uint32_t amount) {
      const std::int32_t bin = formula.of(value);
      if (bins <= most_shared_bins) {
        device::atomic_add(&shared[bin], amount);
      } else {
        device::atomic_add(&counts[bin], amount);
      }
    };
    // Increments of one counter wait for each other, and half of a Relu's output is zero.
    std::uint32_t zeros = 0;
    values.for_each(0, thread, threads, [&](T stored) {
      const float value = formulas::to_float32(device::widen(stored));
      zeros += value == 0 ? 1 : 0;
      if (value != 0 && std::isfinite(value)) add(value, 1);
    });
    if (zeros > 0) add(0, zeros);
  }

  BITGAUGE_HOST_DEVICE void flush(int bin, const std::uint32_t* shared) const {
    device::atomic_add(&counts[bin], shared[bin]);
  }
};

}  // namespace

void count_into_bins(const device::Queue& queue, const TensorView& tensor, const formulas::Interval* range,
                     std::span<std::int64_t> counts) {
  const auto bins = static_cast<std::int32_t>(counts.size());
  queue.clear(counts.data(), bins);
  device::with_float_type(tensor.dtype, [&]<class T>(std::type_identity<T>) {
    device::histogram(queue, tensor.size(), bins <= most_shared_bins ? bins : 0,
                      CountBins<T>{Values<T>(tensor), range, counts.data(), bins});
  });
}

}  // namespace bitgauge::kernels
