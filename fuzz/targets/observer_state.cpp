// The stored state of an observer: it is restored, gives parameters, sees a batch, and gives them again.
//
// Users store these numbers in their framework's format. Here they are words:
//   sketch METHOD QUANT_MAX SYMMETRIC PERCENTILE MIN MAX ZEROS NON_FINITE [KEY COUNT]...
//   histogram SCHEME QUANT_MAX MIN MAX NON_FINITE [COUNT]...
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <sstream>

#include "bitgauge/error.h"
#include "bitgauge/observers.h"
#include "observe/histogram_search.h"
#include "observe/linear_histogram.h"
#include "observe/qparams.h"
#include "target.h"

namespace bitgauge::fuzz {
namespace {

constexpr std::array values{-2.5F, 0.0F, 1e-3F, 7.0F, INFINITY};

TensorView batch() { return {values.data(), DType::float32, {std::ssize(values)}}; }

/// A word that is no number gives `otherwise`.
template <class Number>
Number next(std::istream& words, Number otherwise = 0) {
  std::string word;
  words >> word;
  std::from_chars(word.data(), word.data() + word.size(), otherwise);
  return otherwise;
}

bool has_more(std::istream& words) { return (words >> std::ws).good(); }

void require_usable(float scale) {
  require(scale > 0 && std::isfinite(scale), "a scale is positive and finite");
}

void restore_sketch(std::istream& words) {
  SketchOptions chosen{.method = static_cast<RangeMethod>(next<unsigned>(words) % 4)};
  chosen.quantization.quant_max = next<std::int16_t>(words);
  chosen.quantization.symmetric = next<int>(words) != 0;
  chosen.percentile = next<double>(words);
  SketchState state{.min = next(words, NAN), .max = next(words, NAN)};
  state.zeros = next<std::int64_t>(words);
  state.non_finite = next<std::int64_t>(words);

  // Extremes that are not given follow the keys, or few mutations would get past the check that they agree.
  formulas::Interval extremes = state.zeros > 0 ? formulas::Interval{0, 0} : formulas::Interval{};
  while (has_more(words)) {
    const auto key = static_cast<std::uint32_t>(state.keys.emplace_back(next<std::int32_t>(words)));
    state.counts.push_back(next<std::int64_t>(words));
    const auto value = std::bit_cast<float>(key << 15U | 1U);
    extremes = formulas::join(extremes, {value, value});
  }
  if (std::isnan(state.min)) state.min = extremes.min;
  if (std::isnan(state.max)) state.max = extremes.max;

  SketchObserver observer(chosen, state);
  require_usable(observer.qparams().scale);
  observer.observe(batch());
  observer.merge(SketchObserver(chosen, observer.state()));
  require_usable(observer.qparams().scale);
}

void restore_histogram(std::istream& words) {
  observe::QParamsRule rule{.scheme = static_cast<observe::Scheme>(next<unsigned>(words) % 5)};
  rule.levels = {0, next<std::int32_t>(words)};
  observe::check(rule);
  auto min = next<float>(words);
  auto max = next<float>(words);
  auto non_finite = next<std::int64_t>(words);
  std::vector<double> counts;
  while (has_more(words)) counts.push_back(next<double>(words));

  const observe::LinearHistogram state(
      {{&min, DType::float32, {}}, {&max, DType::float32, {}}, {&non_finite, DType::int64, {}}},
      {counts.data(), DType::float64, {std::ssize(counts)}}, 16);
  const auto choose = [&] {
    const auto levels = static_cast<double>(rule.levels.steps() + 1);
    require_usable(
        observe::choose_qparams(observe::search_histogram(counts, {min, max}, levels), rule).scale);
  };
  try_each({choose, [&] {
              observe::observe_histogram(state, batch(), serial_executor());
              choose();
            }});
}

}  // namespace

void run(std::string_view bytes) {
  std::istringstream words{std::string(bytes)};
  std::string kind;
  words >> kind;
  if (kind == "sketch") return restore_sketch(words);
  restore_histogram(words);
}

}  // namespace bitgauge::fuzz
