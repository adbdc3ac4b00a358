// Groups go in tiles that stay in the first-level cache. The scales of a tile are worked out together, with a
// lane for each group, since for short groups their divisions would otherwise take longer than the values.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/dispatch.h"
#include "core/host_device.h"
#include "core/parallel.h"
#include "kernels/low_bit/groups.h"
#include "kernels/low_bit/job.h"
#include "kernels/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_bit/vectors.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/lanes-inl.h"

// With a sanitizer's checks in each inlined copy of the formulas, this file would take minutes to compile.
#if HWY_IS_ASAN
#undef HWY_FLATTEN
#define HWY_FLATTEN
#endif

HWY_BEFORE_NAMESPACE();
namespace bitgauge::HWY_NAMESPACE {
namespace {

using low_bit::Job;
using low_bit::Range;
using low_bit::Rounding;
using low_bit::Scheme;

using Tag = hn::CappedTag<float, 16>;
using Real = hn::Vec<Tag>;
using Mask = hn::Mask<Tag>;
constexpr std::int64_t lanes = hn::MaxLanes(Tag());
constexpr std::int64_t tile_groups = 16;
constexpr std::int64_t tile_values = 2048;

HWY_INLINE Real all(float number) { return hn::Set(Tag(), number); }
HWY_INLINE Real select(Mask mask, Real a, Real b) { return hn::IfThenElse(mask, a, b); }
HWY_INLINE Mask both(Mask a, Mask b) { return hn::And(a, b); }
HWY_INLINE Real lesser(Real a, Real b) {
  return lanes > 1 && HWY_ARCH_X86 ? hn::Min(a, b) : select(a < b, a, b);
}
HWY_INLINE Real greater(Real a, Real b) {
  return lanes > 1 && HWY_ARCH_X86 ? hn::Max(a, b) : select(a > b, a, b);
}
HWY_INLINE Real magnitude(Real x) { return hn::Abs(x); }
HWY_INLINE Real with_sign(Real x, Real sign) { return hn::CopySign(x, sign); }
HWY_INLINE Real nearest(Real x) { return hn::Round(x); }
HWY_INLINE Real truncated(Real x) { return hn::Trunc(x); }
HWY_INLINE Real fused(Real a, Real b, Real c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Real binade(Real x) { return hn::And(x, hn::Inf(Tag())); }

template <class T>
HWY_INLINE Real rounded_to(Real x) {
  if constexpr (std::is_same_v<T, float>) {
    return x;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    // A NaN that comes from bfloat16 or from arithmetic has no low bits that could carry.
    const hn::RebindToUnsigned<Tag> d;
    const auto bits = hn::BitCast(d, x);
    const auto carried = bits + hn::Set(d, 0x7FFFU) + hn::And(hn::ShiftRight<16>(bits), hn::Set(d, 1U));
    return hn::BitCast(Tag(), hn::And(carried, hn::Set(d, 0xFFFF0000U)));
  } else {
    return widen_lanes(Tag(), hn::DemoteTo(hn::Rebind<Lane<T>, Tag>(), x));
  }
}

#include "core/low_bit-inl.h"

/// Calls `body(place, count...)` for each vector of a group. Only a last, partial one has a count.
template <class Body>
HWY_INLINE void each_vector(std::int64_t size, const Body& body) {
  std::int64_t at = 0;
  for (; at + lanes <= size; at += lanes) body(at);
  if (at < size) body(at, static_cast<std::size_t>(size - at));
}

/// `x` in the lanes that count, and `rest` in the others.
HWY_INLINE Real counted(Real x, Real) { return x; }
HWY_INLINE Real counted(Real x, Real rest, std::size_t count) {
  return select(hn::FirstN(Tag(), count), x, rest);
}

HWY_INLINE void store_mask(Mask mask, std::uint8_t* bytes, std::int64_t at, std::size_t count = lanes) {
  const auto bits = static_cast<std::uint16_t>(hn::BitsFromMask(Tag(), mask));
  if constexpr (lanes < 8) {
    bytes[at / 8] = (at % 8 == 0 ? 0 : bytes[at / 8]) | bits << at % 8;
  } else {
    std::memcpy(bytes + at / 8, &bits, count > 8 ? 2 : 1);
  }
}

HWY_INLINE Mask load_mask(const std::uint8_t* bytes, std::int64_t at, std::size_t count = lanes) {
  std::uint16_t bits = bytes[at / 8];
  if (count > 8) std::memcpy(&bits, bytes + at / 8, 2);
  return hn::LoadMaskBits(Tag(),
                          std::bit_cast<std::array<std::uint8_t, 8>>(std::uint64_t{bits} >> at % 8).data());
}

// Partial vectors are rare, and their code would double the time that this file takes to compile.
template <class T>
HWY_NOINLINE Real load(const T* from, std::size_t count) {
  return load_wide(Tag(), from, count);
}
template <class T>
HWY_NOINLINE void store(Real values, T* to, std::size_t count) {
  store_narrow(values, Tag(), to, count);
}

template <class T>
HWY_INLINE Real load(const T* from) {
  return load_wide(Tag(), from);
}
template <class T>
HWY_INLINE void store(Real values, T* to) {
  kernels::prefetch_ahead(to, lanes);
  store_narrow(values, Tag(), to);
}

/// The least and the greatest key of a group, in every lane.
template <class T>
HWY_INLINE void find_extremes(const Formulas<T>& formulas, const T* x, std::int64_t size, Real& low,
                              Real& high) {
  low = all(INFINITY);
  high = all(-INFINITY);
  each_vector(size, [&](std::int64_t at, auto... count) HWY_ATTR {
    const Real key = formulas.key_of(load(x + at, count...));
    low = hn::Min(low, counted(key, low, count...));
    high = hn::Max(high, counted(key, high, count...));
  });
  low = formulas.scheme.range == Range::magnitude ? all(0) : hn::MinOfLanes(Tag(), low);
  high = hn::MaxOfLanes(Tag(), high);
}

/// The fields of `Step` for the groups of a tile.
struct Steps {
  HWY_ALIGN float scales[tile_groups];
  HWY_ALIGN float inverses[tile_groups];
  HWY_ALIGN float zeros[tile_groups];
};

/// A forward pass first chooses the ranges that are not given.
template <class T>
HWY_NOINLINE HWY_FLATTEN void prepare(const Job& job, std::int64_t first, std::int64_t count, Steps& steps) {
  const Formulas<T> formulas{job.scheme};
  const bool chooses = job.gradient == nullptr && job.scheme.range != Range::given;
  HWY_ALIGN float lows[tile_groups]{};
  HWY_ALIGN float highs[tile_groups]{};
  for (std::int64_t k = 0; chooses && k < count; ++k) {
    Real low;
    Real high;
    find_extremes(formulas, static_cast<const T*>(job.input) + (first + k) * job.size, job.size, low, high);
    lows[k] = hn::GetLane(low), highs[k] = hn::GetLane(high);
  }
  for (std::int64_t at = 0; at < count; at += lanes) {
    const std::size_t rest = std::min(lanes, count - at);
    float* const scales = job.scales + first + at;
    float* const zeros = job.zeros + first + at;
    Step step = chooses ? formulas.choose(hn::Load(Tag(), lows + at), hn::Load(Tag(), highs + at))
                        : Step{load(scales, rest), all(0), load(zeros, rest)};
    if (chooses) store(step.scale, scales, rest), store(step.zero, zeros, rest);
    step = formulas.step_of(step.scale, step.zero, job.gradient != nullptr);
    hn::Store(step.scale, Tag(), steps.scales + at);
    hn::Store(step.inverse, Tag(), steps.inverses + at);
    hn::Store(step.zero, Tag(), steps.zeros + at);
  }
}

/// Hands the gradients of a tile's scales and zeros on to the extremes that they were made from.
template <class T>
HWY_NOINLINE HWY_FLATTEN void reach_extremes(const Job& job, std::int64_t first, std::int64_t count,
                                             const Steps& sums) {
  const Formulas<T> formulas{job.scheme};
  const std::int64_t size = job.size;
  for (std::int64_t k = 0; k < count; ++k) {
    const T* const x = static_cast<const T*>(job.input) + (first + k) * size;
    T* const result = static_cast<T*>(job.output) + (first + k) * size;
    Real low;
    Real high;
    find_extremes(formulas, x, size, low, high);
    std::int64_t lows = 0;
    std::int64_t highs = 0;
    each_vector(size, [&](std::int64_t at, auto... rest) HWY_ATTR {
      const Real key = counted(formulas.key_of(load(x + at, rest...)), all(NAN), rest...);
      lows += static_cast<std::int64_t>(hn::CountTrue(Tag(), key == low));
      highs += static_cast<std::int64_t>(hn::CountTrue(Tag(), key == high));
    });
    const Real of_span = formulas.slope_of_span(all(sums.scales[k]), low, high);
    const Real for_each_high = of_span / all(static_cast<float>(highs));
    const Real for_each_low = (all(sums.zeros[k]) - of_span) / all(static_cast<float>(lows));
    each_vector(size, [&](std::int64_t at, auto... rest) HWY_ATTR {
      const Real share = formulas.share_of(load(x + at, rest...), low, high, for_each_low, for_each_high);
      store(load(result + at, rest...) + share, result + at, rest...);
    });
  }
}

template <class T, Rounding rounding>
HWY_NOINLINE HWY_FLATTEN void run_pass(const Job& given, std::int64_t begin, std::int64_t end) {
  // A copy, since for all that the compiler knows a store of bytes might change the original.
  const Job job = given;
  Formulas<T> formulas{job.scheme};
  formulas.scheme.rounding = rounding;
  const std::int64_t size = job.size;
  const std::int64_t most = std::clamp<std::int64_t>(tile_values / size, 1, tile_groups);
  // The next tile's extremes are due when this one is done.
  const std::int64_t ahead = job.gradient == nullptr ? std::min(most * size, 8 * tile_values) : 0;
  const auto stream = [&](const T* from, auto... count) HWY_ATTR {
    kernels::prefetch_ahead(from, lanes, ahead);
    return load(from, count...);
  };

  for (std::int64_t first = begin; first < end; first += most) {
    const std::int64_t groups = std::min(most, end - first);
    Steps steps;
    prepare<T>(given, first, groups, steps);
    for (std::int64_t k = 0; k < groups; ++k) {
      const Step step{all(steps.scales[k]), all(steps.inverses[k]), all(steps.zeros[k])};
      const std::int64_t start = (first + k) * size;
      const auto at_start = [&](const void* tensor) { return static_cast<const T*>(tensor) + start; };
      const auto mask = [&] { return job.inside + (first + k) * low_bit::mask_bytes(size); };
      T* const result = static_cast<T*>(job.output) + start;
      if (job.gradient == nullptr) {
        each_vector(size, [&](std::int64_t at, auto... count) HWY_ATTR {
          const Rounded rounded = formulas.round(stream(at_start(job.input) + at, count...), step);
          store(rounded.value, result + at, count...);
          if (job.inside != nullptr) store_mask(rounded.inside, mask(), at, count...);
        });
      } else if (job.input != nullptr) {
        Real of_scale = all(0);
        Real of_zero = all(0);
        each_vector(size, [&](std::int64_t at, auto... count) HWY_ATTR {
          const Slopes slopes = formulas.slopes(stream(at_start(job.gradient) + at, count...),
                                                stream(at_start(job.input) + at, count...), step);
          store(slopes.input, result + at, count...);
          of_scale = of_scale + counted(slopes.scale, all(0), count...);
          of_zero = of_zero + counted(slopes.zero, all(0), count...);
        });
        // The group is done with its step, whose place the sums take.
        steps.scales[k] = hn::ReduceSum(Tag(), of_scale);
        steps.zeros[k] = hn::ReduceSum(Tag(), of_zero);
      } else if constexpr (Scheme{rounding}.is_masked()) {
        each_vector(size, [&](std::int64_t at, auto... count) HWY_ATTR {
          const Mask inside = load_mask(mask(), at, count...);
          store(formulas.pass(stream(at_start(job.gradient) + at, count...), inside, step), result + at,
                count...);
        });
      }
    }
    if (job.of_scales != nullptr) std::copy_n(steps.scales, groups, job.of_scales + first);
    if (job.of_zeros != nullptr) std::copy_n(steps.zeros, groups, job.of_zeros + first);
    if (job.gradient != nullptr && job.scheme.trains_range) reach_extremes<T>(given, first, groups, steps);
  }
}

template <class T>
void run_typed(const Job& job, std::int64_t begin, std::int64_t end) {
  constexpr std::array passes{run_pass<T, Rounding::shifted>, run_pass<T, Rounding::learned>,
                              run_pass<T, Rounding::about_middle>, run_pass<T, Rounding::from_least>,
                              run_pass<T, Rounding::float8>};
  passes.at(static_cast<std::size_t>(job.scheme.rounding))(job, begin, end);
}

void run_groups(const Job& job, std::int64_t begin, std::int64_t end) {
  (job.dtype == DType::float32   ? run_typed<float>
   : job.dtype == DType::float16 ? run_typed<Float16>
                                 : run_typed<BFloat16>)(job, begin, end);
}

}  // namespace
}  // namespace bitgauge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge {

HWY_EXPORT(run_groups);

void low_bit::run(const Job& job, const Executor& executor) {
  const std::int64_t parts = std::min(job.groups, part_count(executor, job.groups * job.size, 1 << 14));
  parallel_parts(executor, job.groups, parts,
                 [&](auto, auto begin, auto end) { HWY_DYNAMIC_DISPATCH(run_groups)(job, begin, end); });
}

}  // namespace bitgauge
#endif
