// The public observers. They own their state, and leave the work to the functions that Python calls too.
#include "bitgauge/observers.h"

#include "core/fail.h"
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

observe::RunningRange range_over(std::span<float> min, std::span<float> max, std::int64_t& non_finite) {
  const Dims shape{std::ssize(min)};
  return {{min.data(), DType::float32, shape},
          {max.data(), DType::float32, shape},
          {&non_finite, DType::int64, {}}};
}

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
  observe::fake_quantize(input, quantizer, output, std::nullopt, executor);
}

MinMaxObserver::MinMaxObserver(const MinMaxOptions& options)
    : options_(options), min_(options.axis ? 0 : 1, INFINITY), max_(min_.size(), -INFINITY) {
  observe::check(rule_of(options.quantization));
  if (options.averaging_constant) observe::check_share(*options.averaging_constant, "averaging_constant");
}

void MinMaxObserver::observe(const TensorView& batch, const Executor& executor) {
  if (batch.size() == 0) return;
  const std::vector<kernels::Extremes> extremes = observe::measure(batch, options_.axis, executor);
  if (min_.empty()) {
    min_.resize(extremes.size(), INFINITY);
    max_.resize(extremes.size(), -INFINITY);
  }
  observe::update(range_over(min_, max_, non_finite_), extremes, options_.averaging_constant);
}

std::vector<QParams> MinMaxObserver::qparams() const {
  std::vector<QParams> all(min_.size());
  for (std::size_t k = 0; k < all.size(); ++k) all[k] = choose({min_[k], max_[k]}, options_.quantization);
  return all;
}

HistogramObserver::HistogramObserver(const HistogramOptions& options) : options_(options) {
  observe::check(rule_of(options.quantization));
  observe::check_histogram(options.bins, options.upsample_rate);
  counts_.resize(options.bins);
}

void HistogramObserver::observe(const TensorView& batch, const Executor& executor) {
  const observe::LinearHistogram state(range_over({&min_, 1}, {&max_, 1}, non_finite_),
                                       {counts_.data(), DType::float64, {std::ssize(counts_)}},
                                       options_.upsample_rate);
  observe::observe_histogram(state, batch, executor);
}

QParams HistogramObserver::qparams() const {
  const auto levels = static_cast<double>(rule_of(options_.quantization).levels.steps() + 1);
  return choose(observe::search_histogram(counts_, {min_, max_}, levels), options_.quantization);
}

struct SketchObserver::Parts {
  Quantization quantization;
  RangeOptions search;
  observe::Sketch sketch;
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
  if (batch.size() > 0) parts_->sketch.observe(batch, executor);
}

void SketchObserver::merge(const SketchObserver& other) { parts_->sketch.merge(other.parts_->sketch); }

QParams SketchObserver::qparams() const {
  if (min() > max()) return {};
  const Range range = observe::search_range(parts_->sketch, parts_->search);
  return choose({formulas::saturate(range.min), formulas::saturate(range.max)}, parts_->quantization);
}

SketchState SketchObserver::state() const { return observe::state_of(parts_->sketch); }

float SketchObserver::min() const { return parts_->sketch.counts().min; }

float SketchObserver::max() const { return parts_->sketch.counts().max; }

std::int64_t SketchObserver::non_finite() const { return parts_->sketch.counts().non_finite; }

}  // namespace bitgauge
