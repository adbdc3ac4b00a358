// Global pooling, and long windows in one dimension: each window is summed, or filled, as a run of memory.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "core/dispatch.h"
#include "core/parallel.h"
#include "kernels/pooling/job.h"
#include "kernels/pooling/odometer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pooling/by_windows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/pooling/sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::HWY_NAMESPACE {

/// A run of this many values is long enough to be four streams by itself.
constexpr std::int64_t long_run = 8192;

/// Sums `count` runs of `length` values, which start `stride` apart.
void sum_each_run(const pooling::Job& job, std::int64_t offset, std::int64_t length, std::int64_t stride,
                  std::int64_t count, double* sums) {
  dispatch_float(job.source_type, "pooling", [=, &job]<class T>(std::type_identity<T>) HWY_ATTR {
    const T* const first = static_cast<const T*>(job.source) + offset;
    const auto sum_four = [](const T* from, std::int64_t gap, std::int64_t each) HWY_ATTR {
      return sum_runs<4, T>({from, from + gap, from + 2 * gap, from + 3 * gap}, each);
    };
    const std::int64_t group = length < long_run ? count / 4 : 0;
    for (std::int64_t i = 0; i < group; ++i) {
      const std::array four = sum_four(first + i * stride, group * stride, length);
      for (int k = 0; k < 4; ++k) sums[i + k * group] = four[k];
    }
    const std::int64_t quarter = length < long_run ? 0 : length / 256 * 64;
    for (std::int64_t i = 4 * group; i < count; ++i) {
      const T* const run = first + i * stride;
      sums[i] = sum_runs<1, T>({run + 4 * quarter}, length - 4 * quarter)[0];
      if (quarter == 0) continue;
      for (const double part : sum_four(run, quarter, quarter)) sums[i] += part;
    }
  });
}

/// Fills such runs of the target, each with its own value.
void fill_each_run(const pooling::Job& job, std::int64_t offset, std::int64_t length, std::int64_t stride,
                   std::int64_t count, const double* values) {
  dispatch_float(job.target_type, "pooling", [=, &job]<class T>(std::type_identity<T>) HWY_ATTR {
    using Bits = hwy::UnsignedFromSize<sizeof(T)>;
    const hn::ScalableTag<Bits> d;
    const std::int64_t lanes = hn::Lanes(d);
    const std::int64_t quarter = length < long_run ? 0 : length / (4 * lanes) * lanes;
    Bits* const first = static_cast<Bits*>(job.target) + offset;
    for (std::int64_t i = 0; i < count; ++i) {
      const auto bits = std::bit_cast<Bits>(static_cast<T>(static_cast<Accumulate<T>>(values[i])));
      Bits* const to = first + i * stride;
      if (length < lanes) {
        for (std::int64_t x = 0; x < length; ++x) hwy::CopySameSize(&bits, to + x);
        continue;
      }
      const auto put = [=](std::int64_t x) HWY_ATTR { hn::StoreU(hn::Set(d, bits), d, to + x); };
      for (std::int64_t x = 0; x < quarter; x += lanes) {
        put(x), put(x + quarter), put(x + 2 * quarter), put(x + 3 * quarter);
      }
      for (std::int64_t x = 4 * quarter; x < length - lanes; x += lanes) put(x);
      put(length - lanes);
    }
  });
}

}  // namespace bitgauge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge {

HWY_EXPORT(sum_each_run);
HWY_EXPORT(fill_each_run);

namespace pooling {
namespace {

/// A few long windows are cut into pieces, for threads to share. The shape alone decides how many, so that
/// the order of the additions does not depend on the threads.
std::int64_t pieces_of(std::int64_t length, std::int64_t windows) {
  constexpr std::int64_t enough_tasks = 256;
  constexpr std::int64_t shortest_piece = 32'768;
  return std::max<std::int64_t>(std::min(enough_tasks / windows, length / shortest_piece), 1);
}

Window piece_of(Window whole, std::int64_t piece, std::int64_t pieces) {
  if (pieces == 1) return whole;
  const std::int64_t length = whole.length() / pieces / 64 * 64;  // Whole cache lines.
  return {whole.begin + piece * length, piece + 1 == pieces ? whole.end : whole.begin + (piece + 1) * length};
}

/// One window, or piece of one, of some adjacent planes of one sample.
struct Block {
  static constexpr std::int64_t most_planes = 64;

  std::int64_t source;
  std::int64_t target;
  std::int64_t planes;
  std::int64_t window;
  std::int64_t piece;
  /// Its place among all pieces.
  std::int64_t position;
};

/// Calls `body(block)` for pieces [begin, end), in the order of memory. Only whole planes go together: they
/// can be so small that setting each one up would be most of the work.
template <class Body>
void for_each_block(const Job& job, std::int64_t windows, std::int64_t pieces, std::int64_t begin,
                    std::int64_t end, const Body& body) {
  const std::array lengths{job.batch.target, job.planes.target, windows, pieces};
  for (Odometer at(lengths, begin); begin < end;) {
    const auto [n, c, window, piece] = at.index();
    const std::int64_t planes =
        windows * pieces > 1 ? 1 : std::min({Block::most_planes, job.planes.target - c, end - begin});
    body(Block{n * job.batch.source_stride + c * job.planes.source_stride,
               n * job.batch.target_stride + c * job.planes.target_stride, planes, window, piece, begin});
    begin += planes;
    if (planes == 1) {
      at.advance();
    } else {
      at = Odometer(lengths, begin);
    }
  }
}

void store_means(const Job& job, const Block& block, std::int64_t length, double* sums) {
  for (std::int64_t i = 0; i < block.planes; ++i) {
    sums[i] = std::isfinite(sums[i])
                  ? sums[i] / static_cast<double>(length)
                  : job.exact_value(block.source + i * job.planes.source_stride, 0, 0, block.window);
  }
  HWY_DYNAMIC_DISPATCH(fill_each_run)(job, block.target + block.window * job.width.target_stride, 1,
                                      job.planes.target_stride, block.planes, sums);
}

}  // namespace

void pool_by_windows(const Job& job, const Executor& executor) {
  const std::int64_t outputs = job.batch.target * job.planes.target * job.width.target;
  const std::int64_t pieces = pieces_of(job.width.source / job.width.target, outputs);
  std::vector<double> partial_sums(pieces > 1 ? outputs * pieces : 0);
  parallel_parts(executor, outputs * pieces, job.threads, [&](auto, std::int64_t begin, std::int64_t end) {
    std::array<double, Block::most_planes> sums{};
    for_each_block(job, job.width.target, pieces, begin, end, [&](const Block& block) {
      const Window run = piece_of(job.width.window(block.window), block.piece, pieces);
      HWY_DYNAMIC_DISPATCH(sum_each_run)(job, block.source + run.begin, run.length(),
                                         job.planes.source_stride, block.planes,
                                         pieces > 1 ? &partial_sums[block.position] : sums.data());
      if (pieces == 1) store_means(job, block, run.length(), sums.data());
    });
  });
  for_each_block(job, job.width.target, pieces, 0, std::ssize(partial_sums), [&](const Block& block) {
    if (block.piece != 0) return;
    const auto first = partial_sums.begin() + block.position;
    double sum = std::accumulate(first, first + pieces, 0.0);
    store_means(job, block, job.width.window(block.window).length(), &sum);
  });
}

void fill_planes(const Job& job, const Executor& executor) {
  const std::int64_t planes = job.batch.target * job.planes.target;
  const std::int64_t pieces = pieces_of(job.width.target, planes);
  parallel_parts(executor, planes * pieces, job.threads, [&](auto, std::int64_t begin, std::int64_t end) {
    std::array<double, Block::most_planes> shares{};
    for_each_block(job, 1, pieces, begin, end, [&](const Block& block) {
      dispatch_float(job.source_type, "pooling", [&]<class T>(std::type_identity<T>) {
        const T* const gradients = static_cast<const T*>(job.source) + block.source;
        for (std::int64_t i = 0; i < block.planes; ++i) {
          shares[i] = static_cast<Accumulate<T>>(gradients[i * job.planes.source_stride]) /
                      static_cast<double>(job.width.target);
        }
      });
      const Window run = piece_of({0, job.width.target}, block.piece, pieces);
      HWY_DYNAMIC_DISPATCH(fill_each_run)(job, block.target + run.begin, run.length(),
                                          job.planes.target_stride, block.planes, shares.data());
    });
  });
}

}  // namespace pooling
}  // namespace bitgauge
#endif
