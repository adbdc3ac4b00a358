#include "kernels/logits.h"

#include <algorithm>
#include <cmath>

#include "kernels/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/logits.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/algo/find-inl.h>
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace bitgauge::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

/// So many values are added in float32, before their sum joins one in float64.
constexpr std::size_t short_sum = 256;

/// Calls `body(theirs, ours, which lanes count)` for each vector. The lanes beyond the end hold -infinity.
template <class Body>
HWY_INLINE void for_each_vector(const float* theirs, const float* ours, std::size_t count, const Body& body) {
  const Tag d;
  const std::size_t lanes = hn::Lanes(d);
  std::size_t at = 0;
  for (; at + lanes <= count; at += lanes)
    body(hn::LoadU(d, theirs + at), hn::LoadU(d, ours + at), hn::FirstN(d, lanes));
  if (at == count) return;
  const Vector none = hn::Neg(hn::Inf(d));
  body(hn::LoadNOr(none, d, theirs + at, count - at), hn::LoadNOr(none, d, ours + at, count - at),
       hn::FirstN(d, count - at));
}

/// Its distance from the highest, or `least_logit` if that is lower or no number. A row whose highest logit
/// is infinite counts as even.
HWY_INLINE Vector lower(Vector logit, float highest, float factor) {
  const Tag d;
  const Vector distance = hn::Mul(hn::Sub(logit, hn::Set(d, highest)), hn::Set(d, factor));
  const Vector least = hn::Set(d, std::isfinite(highest) ? least_logit : 0);
  return hn::IfThenElse(hn::Gt(distance, least), distance, least);
}

bool compare_rows(const float* theirs, const float* ours, std::size_t count, float factor,
                  LogitFigures& figures) {
  const Tag d;
  Vector their_top = hn::Neg(hn::Inf(d));
  Vector our_top = their_top;
  auto are_nan = hn::MaskFalse(d);
  for_each_vector(theirs, ours, count, [&](Vector x, Vector y, auto) HWY_ATTR {
    are_nan = hn::Or(are_nan, hn::IsNaN(x));
    their_top = hn::Max(their_top, x);
    our_top = hn::IfThenElse(hn::Gt(y, our_top), y, our_top);
  });
  if (!hn::AllFalse(d, are_nan)) return false;
  const float their_highest = hn::ReduceMax(d, their_top);
  const float our_highest = hn::ReduceMax(d, our_top);

  // Differences are added, since a small divergence would drown in the rounding of two separate sums.
  double sum = 0;
  double own = 0;
  double surplus = 0;
  double gap = 0;
  for (std::size_t at = 0; at < count; at += short_sum) {
    const std::size_t length = std::min(short_sum, count - at);
    // The next row loads while this one is worked on.
    prefetch_ahead(theirs + count + at, static_cast<std::int64_t>(length));
    prefetch_ahead(ours + count + at, static_cast<std::int64_t>(length));
    Vector sums = hn::Zero(d);
    Vector owns = sums;
    Vector surpluses = sums;
    Vector gaps = sums;
    for_each_vector(theirs + at, ours + at, length, [&](Vector x, Vector y, auto counts) HWY_ATTR {
      x = lower(x, their_highest, factor);
      y = lower(y, our_highest, factor);
      const Vector weight = hn::IfThenElseZero(counts, hn::Exp(d, x));
      sums = hn::Add(sums, weight);
      owns = hn::MulAdd(weight, x, owns);
      surpluses = hn::Add(surpluses, hn::Sub(hn::IfThenElseZero(counts, hn::Exp(d, y)), weight));
      gaps = hn::MulAdd(weight, hn::Sub(x, y), gaps);
    });
    sum += hn::ReduceSum(d, sums);
    own += hn::ReduceSum(d, owns);
    surplus += hn::ReduceSum(d, surpluses);
    gap += hn::ReduceSum(d, gaps);
  }

  const double growth = std::log1p(surplus / sum);
  const auto place = [&](const float* row, float highest) HWY_ATTR {
    return static_cast<std::int64_t>(hn::Find(d, highest, row, count) % count);
  };
  figures = {{place(theirs, their_highest), double{factor} * their_highest + std::log(sum)},
             {place(ours, our_highest), double{factor} * our_highest + std::log(sum) + growth},
             std::max(gap / sum + growth, 0.0),
             std::log(sum) - own / sum};
  return true;
}

}  // namespace
}  // namespace bitgauge::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge::kernels {

HWY_EXPORT(compare_rows);

std::optional<LogitFigures> compare_logits(std::span<const float> theirs, std::span<const float> ours,
                                           float factor) {
  LogitFigures figures;
  if (!HWY_DYNAMIC_DISPATCH(compare_rows)(theirs.data(), ours.data(), theirs.size(), factor, figures))
    return std::nullopt;
  return figures;
}

}  // namespace bitgauge::kernels
#endif
