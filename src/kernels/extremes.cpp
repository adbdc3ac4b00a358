#include "kernels/extremes.h"

#include <cmath>
#include <vector>

#include "core/dispatch.h"
#include "core/parallel.h"
#include "kernels/dense_blocks.h"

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

}  // namespace
}  // namespace bitgauge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge {

kernels::Extremes kernels::find_extremes(const TensorView& tensor, const Executor& executor) {
  constexpr std::int64_t grain = 1 << 15;
  require_cpu(tensor, "observe");
  const StridedLoop loop(tensor);
  std::vector<Extremes> parts(part_count(executor, loop.size(), grain));
  dispatch_float(tensor.dtype, "observe", [&]<class T>(std::type_identity<T>) {
    HWY_EXPORT_T(scans, scan<T>);
    parallel_parts(executor, loop.size(), std::ssize(parts), [&](auto part, auto begin, auto end) {
      Extremes found;
      for_each_dense_block(loop, tensor.as<T>(), begin, end, [&](const T* values, std::int64_t count) {
        HWY_DYNAMIC_DISPATCH_T(scans)(values, count, found);
      });
      parts[part] = found;
    });
  });
  Extremes all;
  for (const Extremes& part : parts) all.merge(part);
  // Which zero a minimum returns depends on the order of its arguments; adding +0 leaves only one.
  return {all.min + 0.0, all.max + 0.0, all.non_finite};
}

}  // namespace bitgauge
#endif
