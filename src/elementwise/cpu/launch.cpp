#include "elementwise/cpu/launch.h"

#include <algorithm>

#include "core/parallel.h"

namespace bitgauge::elementwise {
namespace {

/// The elements times their cost that repay waking a thread.
constexpr std::int64_t work_grain = 1 << 17;
/// Threads meet at multiples of this many elements, so that they share no cache line and no vector.
constexpr std::int64_t seam = 64;

/// A sum of nothing.
void clear(const MutableTensorView& result) {
  double zero = 0;
  const Dims nowhere = stream_of(Stream::Role::read, TensorView(), result.shape).strides;
  store_totals(&zero, nowhere, result.shape, stream_of(Stream::Role::write, result, result.shape));
}

}  // namespace

void launch(KernelCache& kernels, const ResultType& type, const std::vector<Argument>& arguments,
            const std::vector<MutableTensorView>& results, const Executor& executor) {
  const std::int64_t size = element_count(type.shape);
  if (size == 0) {
    std::ranges::for_each(results, clear);
    return;
  }

  const std::vector<Stream> streams = streams_of(type.shape, arguments, results);
  const DType arithmetic = std::max(type.dtype, DType::float32);
  if (std::ranges::count(streams, Stream::Role::add, &Stream::role) > 0)
    return launch_with_sums(kernels, arithmetic, type.shape, streams, executor);
  const Walk walk(kernels, arithmetic, type.shape, streams);
  const std::int64_t parts = part_count(executor, size, std::max(seam, work_grain / kernels.cost()));
  parallel_parts(executor, (size - 1) / seam + 1, parts,
                 [&](std::int64_t, std::int64_t begin, std::int64_t end) {
                   walk.run(begin * seam, std::min(size, end * seam));
                 });
}

}  // namespace bitgauge::elementwise
