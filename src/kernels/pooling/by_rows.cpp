// The general kernel, for both directions. Windows are boxes, so their sums separate: add up the source rows
// of a target row, a whole vector at a time, and then sum along that one row.
#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/dispatch.h"
#include "core/parallel.h"
#include "kernels/pooling/odometer.h"
#include "kernels/pooling/row_plan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pooling/by_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/pooling/row_steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::HWY_NAMESPACE {
namespace {

using pooling::Band;

/// A unit of work: the target rows of one channel that share a band of depth and a band of height.
struct RowGroup {
  std::int64_t source;
  std::int64_t target;
  const Band* depth;
  const Band* height;
};

/// One thread's work on one tile, four row groups at a time. `A` is the accumulate type.
template <class A>
class TileWorker {
 public:
  static constexpr int batch = 4;

  TileWorker(const pooling::RowPlan& plan, std::int64_t tile)
      : plan_(plan),
        job_(plan.job),
        tile_(plan.tile(tile)),
        inner_(job_.inner.source),
        source_length_(tile_.sources.length() * inner_),
        target_length_(tile_.targets.length() * inner_),
        pitch_(hwy::RoundUpTo(std::max(source_length_, target_length_), lanes()) + lanes()),
        scratch_((2 * batch + 1) * pitch_),
        sums_(scratch_.data()),
        results_(sums_ + batch * pitch_),
        divisors_(results_ + batch * pitch_) {
    std::fill_n(divisors_, pitch_, 1);
    if (job_.backward) {
      for (std::int64_t x = 0; x < tile_.sources.length(); ++x) {
        std::fill_n(divisors_ + x * inner_, inner_, job_.width.fan_out(tile_.sources.begin + x));
      }
    } else {
      for (const Band& band : tile_.bands) {
        std::fill_n(divisors_ + band.targets.begin * inner_, band.targets.length() * inner_,
                    band.sources.length());
      }
    }
  }

  /// Does `count` units, all of this tile, from position `at`.
  template <class Source, bool Backward>
  void run(pooling::Odometer<5> at, std::int64_t count) {
    const pooling::Geometry geometry = job_;  // A copy, which no store can alias.
    const pooling::Axis &depth = geometry.depth, &height = geometry.height, &width = geometry.width;
    const RowRun inner{inner_, geometry.inner.source_stride};
    const bool dense = pooling::is_dense_row(width.source, width.source_stride, inner.count, inner.stride);
    const Source* const origin =
        static_cast<const Source*>(job_.source) + tile_.sources.begin * width.source_stride;
    const std::int64_t ahead = prefetch_distance(sizeof(Source));

    for (; count > 0; count -= batch) {
      const std::span groups = std::span(groups_).first(std::min<std::int64_t>(count, batch));
      A* sums = sums_;
      for (RowGroup& group : groups) {
        const auto [tile, n, c, d, h] = at.index();
        group = {n * geometry.batch.source_stride + c * geometry.planes.source_stride,
                 n * geometry.batch.target_stride + c * geometry.planes.target_stride, &plan_.depth_bands[d],
                 &plan_.height_bands[h]};
        const pooling::Window slices = group.depth->sources, rows = group.height->sources;
        Box<Source> box{
            origin + group.source + slices.begin * depth.source_stride + rows.begin * height.source_stride,
            source_length_,
            {slices.length(), depth.source_stride, Backward ? &plan_.depth_weights[slices.begin] : nullptr},
            {rows.length(), height.source_stride, Backward ? &plan_.height_weights[rows.begin] : nullptr},
            ahead};
        if (slices.length() == 1) std::swap(box.inner, box.outer);
        if (HWY_LIKELY(dense)) {
          sum_box<Backward>(box, sums, totals_);
        } else {
          sum_strided_box<Backward>(box, width.source_stride, inner, sums, totals_);
        }
        sums += pitch_;
        at.advance();
      }
      finish(groups);
    }
  }

 private:
  static std::int64_t lanes() { return hn::Lanes(hn::ScalableTag<A>()); }

  /// A box is too scattered for the processor to foresee. After a strip of long rows comes the next strip;
  /// after a box of short ones comes, before long, the box beyond it along the outermost axis.
  std::int64_t prefetch_distance(std::int64_t element_bytes) const {
    if (source_length_ * element_bytes > 1024) return 256;
    const pooling::Axis& outer = job_.depth.source > 1 ? job_.depth : job_.height;
    return outer.longest_window() * outer.source_stride * element_bytes;
  }

  /// From the column sums on, the type of the source no longer matters.
  HWY_NOINLINE void finish(std::span<const RowGroup> groups) {
    const std::int64_t rows = std::ssize(groups), pitch = pitch_, length = target_length_;
    // Each step goes over all the rows before the next, as a load stalls if it straddles two recent stores.
    for (std::int64_t i = 0; job_.backward && i < rows; ++i)
      divide_row<A>(sums_ + i * pitch, source_length_, divisors_, 1);
    if (long_windows_) {
      for (std::int64_t i = 0; i < rows; ++i) {
        sum_long_windows(tile_.bands, inner_, sums_ + i * pitch, results_ + i * pitch, totals_);
      }
    } else if (inner_ == 1) {
      sum_short_windows(hn::CappedTag<A, 1>(), tile_.bands, 1, sums_, results_, pitch);
    } else {
      sum_short_windows(hn::ScalableTag<A>(), tile_.bands, inner_, sums_, results_, pitch);
    }
    for (std::int64_t i = 0; i < rows; ++i) {
      A* const row = results_ + i * pitch;
      const std::int64_t area = groups[i].depth->sources.length() * groups[i].height->sources.length();
      if (!job_.backward) divide_row<A>(row, length, divisors_, static_cast<A>(area));
      if (HWY_UNLIKELY(!surely_finite(row, length))) redo_overflows(groups[i], row);
    }
    dispatch_float(job_.target_type, "pooling", [&]<class Target>(std::type_identity<Target>) HWY_ATTR {
      if constexpr (std::is_same_v<Accumulate<Target>, A>) {
        for (std::int64_t i = 0; i < rows; ++i)
          store(groups[i], results_ + i * pitch, static_cast<Target*>(job_.target));
      }
    });
  }

  HWY_NOINLINE void redo_overflows(const RowGroup& group, A* row) const {
    for (std::int64_t i = 0; i < target_length_; ++i) {
      if (std::isfinite(row[i])) continue;
      row[i] = static_cast<A>(job_.exact_value(group.source + i % inner_ * job_.inner.source_stride,
                                               group.depth->targets.begin, group.height->targets.begin,
                                               tile_.targets.begin + i / inner_));
    }
  }

  template <class Target>
  HWY_INLINE void store(const RowGroup& group, const A* row, Target* target) const {
    const std::int64_t stride = job_.width.target_stride, inner_stride = job_.inner.target_stride;
    const bool dense = pooling::is_dense_row(job_.width.target, stride, inner_, inner_stride);
    const pooling::Window slices = group.depth->targets, rows = group.height->targets;
    const std::int64_t slice_stride = job_.depth.target_stride, row_stride = job_.height.target_stride;
    const std::int64_t length = target_length_;
    target += group.target + tile_.targets.begin * stride;
    for (std::int64_t z = slices.begin; z < slices.end; ++z) {
      for (std::int64_t y = rows.begin; y < rows.end; ++y) {
        Target* const to = target + z * slice_stride + y * row_stride;
        if (HWY_LIKELY(dense)) {
          store_row(row, length, to);
          continue;
        }
        for (std::int64_t x = 0; x < tile_.targets.length(); ++x) {
          for (std::int64_t k = 0; k < inner_; ++k) {
            to[x * stride + k * inner_stride] = static_cast<Target>(row[x * inner_ + k]);
          }
        }
      }
    }
  }

  const pooling::RowPlan& plan_;
  const pooling::Job& job_;
  const pooling::Tile tile_;
  const std::int64_t inner_;
  const std::int64_t source_length_;
  const std::int64_t target_length_;
  const bool long_windows_ = job_.width.longest_window() > chain_along_row;

  /// The scratch holds `batch` rows of column sums, as many of results, and the lengths that divide them.
  const std::int64_t pitch_;
  hwy::AlignedVector<A> scratch_;
  A* const sums_;
  A* const results_;
  A* const divisors_;
  std::vector<double> totals_;
  std::array<RowGroup, batch> groups_{};
};

}  // namespace

/// Does units [begin, end) of the plan.
void pool_units(const pooling::RowPlan& plan, std::int64_t begin, std::int64_t end) {
  const auto loops = plan.loops();
  const std::int64_t units_in_tile = loops[1] * loops[2] * loops[3] * loops[4];
  while (begin < end) {
    const pooling::Odometer at(loops, begin);
    const std::int64_t tile = at.index()[0];
    const std::int64_t count = std::min(end, (tile + 1) * units_in_tile) - begin;
    dispatch_float(plan.job.source_type, "pooling", [&]<class Source>(std::type_identity<Source>) HWY_ATTR {
      TileWorker<Accumulate<Source>> worker(plan, tile);
      if (plan.job.backward) return worker.template run<Source, true>(at, count);
      worker.template run<Source, false>(at, count);
    });
    begin += count;
  }
}

}  // namespace bitgauge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge {

HWY_EXPORT(pool_units);

void pooling::pool_by_rows(const Job& job, const Executor& executor) {
  const RowPlan plan(job);
  const std::int64_t units = element_count(Dims(plan.loops()));
  parallel_parts(executor, units, std::min(job.threads, units),
                 [&](auto, std::int64_t begin, std::int64_t end) {
                   HWY_DYNAMIC_DISPATCH(pool_units)(plan, begin, end);
                 });
}

}  // namespace bitgauge
#endif
