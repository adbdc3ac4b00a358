// Some threads share a group, and each takes eight neighbouring values at a time: a byte of the mask. What
// they find is combined, and they then go over the same values again, which are in the cache by then.
#include "core/low_bit_scalar.h"
#include "device/elements.h"
#include "device/skeletons.h"
#include "kernels/low_bit/groups.h"
#include "kernels/low_bit/job.h"

namespace bitgauge::low_bit {
namespace {

using scalar::Step;

constexpr int run_length = 8;

/// The extremes of some keys, and how many equal each.
struct Extremes {
  float low = INFINITY;
  float high = -INFINITY;
  float lows = 0;
  float highs = 0;

  BITGAUGE_HOST_DEVICE Extremes with(const Extremes& other) const {
    return {scalar::lesser(low, other.low), scalar::greater(high, other.high),
            (low <= other.low ? lows : 0) + (other.low <= low ? other.lows : 0),
            (high >= other.high ? highs : 0) + (other.high >= high ? other.highs : 0)};
  }
};

template <class T>
struct Groups {
  using Pack = device::Pack<T>;
  static constexpr int width = device::pack_size<T>;
  struct Run {
    float at[run_length];
  };

  Job job;
  /// Whether every run is whole, and aligned in each tensor.
  bool is_packed;

  BITGAUGE_HOST_DEVICE scalar::Formulas<T> formulas() const { return {job.scheme}; }
  BITGAUGE_HOST_DEVICE Step step_of(std::int64_t group) const {
    return formulas().step_of(job.scales[group], job.zeros[group], job.gradient != nullptr);
  }

  /// Calls `body(place of the first value, how many there are, place in the mask)` for a lane's runs.
  template <class Body>
  BITGAUGE_HOST_DEVICE void each_run(std::int64_t group, int lane, int lanes, const Body& body) const {
    const std::int64_t runs = mask_bytes(job.size);
    for (std::int64_t run = lane; run < runs; run += lanes) {
      const std::int64_t rest = job.size - run * run_length;
      body(group * job.size + run * run_length, rest < run_length ? static_cast<int>(rest) : run_length,
           group * runs + run);
    }
  }

  /// A run that is not whole repeats its last value.
  BITGAUGE_HOST_DEVICE Run load(const void* tensor, std::int64_t place, int count) const {
    const T* const from = static_cast<const T*>(tensor) + place;
    Run run;
    if (is_packed) {
      BITGAUGE_UNROLL
      for (int first = 0; first < run_length; first += width) {
        const Pack pack = Pack::load(from + first);
        BITGAUGE_UNROLL
        for (int k = 0; k < width; ++k) run.at[first + k] = device::widen(pack.at[k]);
      }
    } else {
      BITGAUGE_UNROLL
      for (int k = 0; k < run_length; ++k) run.at[k] = device::widen(from[k < count ? k : count - 1]);
    }
    return run;
  }

  BITGAUGE_HOST_DEVICE void store(const Run& run, std::int64_t place, int count) const {
    T* const to = static_cast<T*>(job.output) + place;
    BITGAUGE_UNROLL
    for (int first = 0; first < run_length; first += width) {
      Pack pack;
      BITGAUGE_UNROLL
      for (int k = 0; k < width; ++k) {
        pack.at[k] = device::narrow<T>(run.at[first + k]);
        if (!is_packed && first + k < count) to[first + k] = pack.at[k];
      }
      if (is_packed) pack.store(to + first);
    }
  }
};

template <class T>
struct Round : Groups<T> {
  struct Value {
    float low;
    float high;
  };

  BITGAUGE_HOST_DEVICE Value gather(std::int64_t group, int lane, int lanes) const {
    Value found{INFINITY, -INFINITY};
    if (this->job.scheme.range == Range::given) return found;
    this->each_run(group, lane, lanes, [&](std::int64_t place, int count, std::int64_t) {
      const auto x = this->load(this->job.input, place, count);
      BITGAUGE_UNROLL
      for (int k = 0; k < run_length; ++k)
        found = combine(found, {this->formulas().key_of(x.at[k]), this->formulas().key_of(x.at[k])});
    });
    return found;
  }

  BITGAUGE_HOST_DEVICE Value combine(Value a, Value b) const {
    return {scalar::lesser(a.low, b.low), scalar::greater(a.high, b.high)};
  }

  BITGAUGE_HOST_DEVICE void spread(std::int64_t group, int lane, int lanes, Value found) const {
    const Job& job = this->job;
    const bool is_given = job.scheme.range == Range::given;
    const Step chosen = is_given ? Step{job.scales[group], 0, job.zeros[group]}
                                 : this->formulas().choose(found.low, found.high);
    if (!is_given && lane == 0) job.scales[group] = chosen.scale, job.zeros[group] = chosen.zero;
    const Step step = this->formulas().step_of(chosen.scale, chosen.zero, false);
    this->each_run(group, lane, lanes, [&](std::int64_t place, int count, std::int64_t byte) {
      auto values = this->load(job.input, place, count);
      unsigned bits = 0;
      BITGAUGE_UNROLL
      for (int k = 0; k < run_length; ++k) {
        const scalar::Rounded rounded = this->formulas().round(values.at[k], step);
        values.at[k] = rounded.value;
        bits |= rounded.inside ? 1U << k : 0;
      }
      this->store(values, place, count);
      if (job.inside != nullptr) job.inside[byte] = bits;
    });
  }
};

/// The backward pass from a mask, in which the values of a group have nothing to combine.
template <class T>
struct Pass : Groups<T> {
  BITGAUGE_HOST_DEVICE void operator()(std::int64_t thread, std::int64_t threads) const {
    const Job& job = this->job;
    const std::int64_t runs = mask_bytes(job.size);
    for (std::int64_t byte = thread; byte < job.groups * runs; byte += threads) {
      const std::int64_t group = byte / runs;
      const std::int64_t first = (byte - group * runs) * run_length;
      const int count = job.size - first < run_length ? static_cast<int>(job.size - first) : run_length;
      auto values = this->load(job.gradient, group * job.size + first, count);
      const unsigned bits = job.inside[byte];
      const Step step = this->step_of(group);
      BITGAUGE_UNROLL
      for (int k = 0; k < run_length; ++k)
        values.at[k] = this->formulas().pass(values.at[k], (bits >> k & 1) != 0, step);
      this->store(values, group * job.size + first, count);
    }
  }
};

template <class T>
struct Differentiate : Groups<T> {
  struct Value {
    Extremes extremes;
    float of_scale = 0;
    float of_zero = 0;
  };

  BITGAUGE_HOST_DEVICE Value gather(std::int64_t group, int lane, int lanes) const {
    const Job& job = this->job;
    const Step step = this->step_of(group);
    Value found;
    this->each_run(group, lane, lanes, [&](std::int64_t place, int count, std::int64_t) {
      const auto x = this->load(job.input, place, count);
      auto values = this->load(job.gradient, place, count);
      BITGAUGE_UNROLL
      for (int k = 0; k < run_length; ++k) {
        const scalar::Slopes slopes = this->formulas().slopes(values.at[k], x.at[k], step);
        const float key = this->formulas().key_of(x.at[k]);
        values.at[k] = slopes.input;
        if (k < count) found = combine(found, {{key, key, 1, 1}, slopes.scale, slopes.zero});
      }
      this->store(values, place, count);
    });
    return found;
  }

  BITGAUGE_HOST_DEVICE Value combine(const Value& a, const Value& b) const {
    return {a.extremes.with(b.extremes), a.of_scale + b.of_scale, a.of_zero + b.of_zero};
  }

  // A lane adds only to what it has written itself.
  BITGAUGE_HOST_DEVICE void spread(std::int64_t group, int lane, int lanes, const Value& found) const {
    const Job& job = this->job;
    if (lane == 0 && job.of_scales != nullptr) job.of_scales[group] = found.of_scale;
    if (lane == 0 && job.of_zeros != nullptr) job.of_zeros[group] = found.of_zero;
    if (!job.scheme.trains_range) return;
    const Extremes& extremes = found.extremes;
    const float of_span = this->formulas().slope_of_span(found.of_scale, extremes.low, extremes.high);
    const float for_each_low = (found.of_zero - of_span) / extremes.lows;
    const float for_each_high = of_span / extremes.highs;
    this->each_run(group, lane, lanes, [&](std::int64_t place, int count, std::int64_t) {
      const auto x = this->load(job.input, place, count);
      T* const to = static_cast<T*>(job.output) + place;
      BITGAUGE_UNROLL
      for (int k = 0; k < run_length; ++k) {
        const float share =
            this->formulas().share_of(x.at[k], extremes.low, extremes.high, for_each_low, for_each_high);
        if (k < count && share != 0) to[k] = device::narrow<T>(device::widen(to[k]) + share);
      }
    });
  }
};

template <class T>
void run_typed(const Job& job, const device::Queue& queue) {
  using device::is_aligned;
  const Groups<T> groups{job, job.size % run_length == 0 && is_aligned(job.input) &&
                                  is_aligned(job.gradient) && is_aligned(job.output)};
  const std::int64_t runs = mask_bytes(job.size);
  // Two runs for each lane halve the steps that combine them.
  const device::Reduction reduction{job.groups, device::divide_up(runs, 2)};
  if (job.gradient == nullptr) return device::reduce(queue, reduction, Round<T>{groups});
  if (job.input != nullptr) return device::reduce(queue, reduction, Differentiate<T>{groups});
  device::map(queue, job.groups * runs, Pass<T>{groups});
}

}  // namespace

void run(const Job& job, const device::Queue& queue) {
  (job.dtype == DType::float32   ? run_typed<float>
   : job.dtype == DType::float16 ? run_typed<Float16>
                                 : run_typed<BFloat16>)(job, queue);
}

}  // namespace bitgauge::low_bit
