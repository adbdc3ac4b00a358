// The public observers. They own their state, and leave the work to the functions that Python calls too.
#include "bitgauge/observers.h"

#include "core/fail.h"
#include "device/resident.h"
#include "kernels/cuda/sketch.h"
#include "kernels/queue_for_floats.h"
#include "observe/checks.h"
#include "observe/histogram_search.h"
#include "observe/linear_histogram.h"
#include "observe/qparams.h"
#include "observe/range_search.h"
#include "observe/sketch_state.h"

namespace bitgauge {
namespace {

observe::QParamsRule rule_of(const Quantization& quantization) {
  return {{quantization.quant_min, quantization.quant_max},
          quantization.symmetric ? observe::Scheme::symmetric : observe::Scheme::affine,
          quantization.eps};
}

QParams choose(formulas::Interval range, const Quantization& quantization) {
  const formulas::Parameters chosen = observe::choose_qparams(range, rule_of(quantization));
  return {chosen.scale, static_cast<std::int32_t>(chosen.zero_point)};
}

using MaybeQueue = std::optional<device::Queue>;

template <class T>
MutableTensorView place(device::Resident<T>& array, DType dtype, const MaybeQueue& queue) {
  return {array.place(queue), dtype, {array.size()}, {1}, queue ? queue->device() : Device{}};
}

struct OwnRange {
  explicit OwnRange(std::int64_t channels) : min(channels, INFINITY), max(channels, -INFINITY) {}

  observe::RunningRange on(const MaybeQueue& queue) {
    return {place(min, DType::float32, queue), place(max, DType::float32, queue),
            place(non_finite, DType::int64, queue)};
  }

  device::Resident<float> min;
  device::Resident<float> max;
  device::Resident<std::int64_t> non_finite{1, 0};
};

}  // namespace

void fake_quantize(const TensorView& input, const MutableTensorView& output, std::span<const QParams> qparams,
                   const Quantization& quantization, std::optional<int> axis, const Executor& executor) {
  std::vector<float> scales;
  std::vector<std::int32_t> zero_points;
  for (const QParams& each : qparams) {
    scales.push_back(each.scale);
    zero_points.push_back(each.zero_point);
  }
  const Dims shape{std::ssize(qparams)};
  const observe::Quantizer quantizer{formulas::Rounding::then_shift, rule_of(quantization).levels, axis,
                                     TensorView(scales.data(), DType::float32, shape),
                                     TensorView(zero_points.data(), DType::int32, shape)};
  observe::fake_quantize_from_host(input, quantizer, output, std::nullopt, executor);
}

struct MinMaxObserver::Parts {
  MinMaxOptions options;
  OwnRange range;
};

MinMaxObserver::MinMaxObserver(const MinMaxOptions& options)
    : parts_(std::make_unique<Parts>(options, OwnRange(options.axis ? 0 : 1))) {
  observe::check(rule_of(options.quantization));
  if (options.averaging_constant) observe::check_share(*options.averaging_constant, "averaging_constant");
}

MinMaxObserver::MinMaxObserver(const MinMaxObserver& other)
    : parts_(std::make_unique<Parts>(*other.parts_)) {}

MinMaxObserver& MinMaxObserver::operator=(const MinMaxObserver& other) {
  if (this != &other) *parts_ = *other.parts_;
  return *this;
}

MinMaxObserver::~MinMaxObserver() = default;

void MinMaxObserver::observe(const TensorView& batch, const Executor& executor) {
  if (batch.size() == 0) return;
  const MinMaxOptions& options = parts_->options;
  const MaybeQueue queue = kernels::queue_for_floats(batch, executor, "observe");
  const auto observe_into = [&](OwnRange& range) {
    observe::observe_min_max(range.on(queue), batch, options.axis, options.averaging_constant, executor);
  };
  if (parts_->range.min.size() > 0) return observe_into(parts_->range);
  OwnRange first(observe::channel_count(batch, options.axis, "observe"));
  observe_into(first);
  parts_->range = std::move(first);
}

std::vector<QParams> MinMaxObserver::qparams() const {
  const auto lows = min();
  const auto highs = max();
  std::vector<QParams> all(lows.size());
  for (std::size_t k = 0; k < all.size(); ++k)
    all[k] = choose({lows[k], highs[k]}, parts_->options.quantization);
  return all;
}

std::span<const float> MinMaxObserver::min() const { return parts_->range.min.read(); }

std::span<const float> MinMaxObserver::max() const { return parts_->range.max.read(); }

std::int64_t MinMaxObserver::non_finite() const { return parts_->range.non_finite.read().front(); }

struct HistogramObserver::Parts {
  HistogramOptions options;
  device::Resident<double> counts;
  OwnRange range{1};
};

HistogramObserver::HistogramObserver(const HistogramOptions& options) {
  observe::check(rule_of(options.quantization));
  observe::check_histogram(options.bins, options.upsample_rate);
  parts_ = std::make_unique<Parts>(options, device::Resident<double>(options.bins, 0));
}

HistogramObserver::HistogramObserver(const HistogramObserver& other)
    : parts_(std::make_unique<Parts>(*other.parts_)) {}

HistogramObserver& HistogramObserver::operator=(const HistogramObserver& other) {
  if (this != &other) *parts_ = *other.parts_;
  return *this;
}

HistogramObserver::~HistogramObserver() = default;

void HistogramObserver::observe(const TensorView& batch, const Executor& executor) {
  if (batch.size() == 0) return;
  const MaybeQueue queue = kernels::queue_for_floats(batch, executor, "observe");
  const observe::LinearHistogram state(parts_->range.on(queue), place(parts_->counts, DType::float64, queue),
                                       parts_->options.upsample_rate);
  observe::observe_histogram(state, batch, executor);
}

QParams HistogramObserver::qparams() const {
  const Quantization& quantization = parts_->options.quantization;
  const auto levels = static_cast<double>(rule_of(quantization).levels.steps() + 1);
  return choose(observe::search_histogram(histogram(), {min(), max()}, levels), quantization);
}

std::span<const double> HistogramObserver::histogram() const { return parts_->counts.read(); }

float HistogramObserver::min() const { return parts_->range.min.read().front(); }

float HistogramObserver::max() const { return parts_->range.max.read().front(); }

std::int64_t HistogramObserver::non_finite() const { return parts_->range.non_finite.read().front(); }

struct SketchObserver::Parts {
  observe::Sketch total() const {
    return counters.size() > 0 ? sketch.with_counters(counters.read()) : sketch;
  }

  Quantization quantization;
  RangeOptions search;
  observe::Sketch sketch;
  /// What GPUs have counted besides. Empty until one has.
  device::Resident<std::int64_t> counters = {};
};

SketchObserver::SketchObserver(const SketchOptions& options, const SketchState& state) {
  const observe::QParamsRule rule = rule_of(options.quantization);
  observe::check(rule);
  const std::int64_t levels = rule.levels.steps() + 1;
  if (levels > 65536) {
    fail<ValueError>("a sketch serves up to 16 bits, but quant_min and quant_max are {} and {}",
                     rule.levels.min, rule.levels.max);
  }
  const RangeOptions search{options.method, static_cast<int>(levels), options.quantization.symmetric,
                            options.percentile};
  observe::check(search);
  parts_ = std::make_unique<Parts>(options.quantization, search, observe::sketch_from(state));
}

SketchObserver::SketchObserver(const SketchObserver& other)
    : parts_(std::make_unique<Parts>(*other.parts_)) {}

SketchObserver& SketchObserver::operator=(const SketchObserver& other) {
  if (this != &other) *parts_ = *other.parts_;
  return *this;
}

SketchObserver::~SketchObserver() = default;

void SketchObserver::observe(const TensorView& batch, const Executor& executor) {
  if (batch.size() == 0) return;
  const MaybeQueue queue = kernels::queue_for_floats(batch, executor, "sketch");
  if (!queue) return parts_->sketch.observe(batch, executor);
  if (parts_->counters.size() == 0) parts_->counters = {kernels::sketch_counters, 0};
  kernels::count_into_sketch(*queue, batch, parts_->counters.place(queue));
}

void SketchObserver::merge(const SketchObserver& other) { parts_->sketch.merge(other.parts_->total()); }

QParams SketchObserver::qparams() const {
  const observe::Sketch sketch = parts_->total();
  if (sketch.finite() == 0) return {};
  const Range range = observe::search_range(sketch, parts_->search);
  return choose({formulas::saturate(range.min), formulas::saturate(range.max)}, parts_->quantization);
}

SketchState SketchObserver::state() const { return observe::state_of(parts_->total()); }

float SketchObserver::min() const { return parts_->total().counts().min; }

float SketchObserver::max() const { return parts_->total().counts().max; }

std::int64_t SketchObserver::non_finite() const { return parts_->total().counts().non_finite; }

}  // namespace bitgauge
