#include "observe/histogram_search.h"

#include <cstdint>
#include <limits>
#include <vector>

#include "core/fail.h"

namespace bitgauge::observe {
namespace {

/// Bins `first` to `last`, both included.
struct Kept {
  std::int64_t first;
  std::int64_t last;

  bool operator==(const Kept&) const = default;
};

// Three times the squared error, with values spread evenly over each bin. The unit of length is one bin, so
// no range is too wide or too narrow.
double error_of(std::span<const double> counts, Kept kept, double levels) {
  const double step = static_cast<double>(kept.last - kept.first + 1) / levels;
  const double levels_per_bin = 1 / step;
  const double whole_level = step * step * step / 4;
  // The error integrated from the middle of the lowest level up to `x`.
  const auto integral = [&](double x) {
    const auto level =
        static_cast<double>(static_cast<std::int64_t>(std::clamp(x * levels_per_bin, 0.0, levels - 1)));
    const double offset = x - (level + 0.5) * step;
    return level * whole_level + offset * offset * offset;
  };
  double error = 0;
  double below = integral(static_cast<double>(-kept.first));
  for (std::int64_t bin = 0; bin < std::ssize(counts); ++bin) {
    const double above = integral(static_cast<double>(bin + 1 - kept.first));
    error += counts[bin] * (above - below);
    below = above;
  }
  return error;
}

// PyTorch compares counts with quantiles in float32. Doing the same picks the same bins at the edges of a
// tie.
std::vector<float> cumulative(std::span<const double> counts) {
  std::vector<float> sums;
  sums.reserve(counts.size());
  double sum = 0;
  for (const double count : counts) {
    if (!(count >= 0 && std::isfinite(count))) fail<ValueError>("histogram holds the count {}", count);
    sums.push_back(formulas::saturate(sum += count));
  }
  return sums;
}

Kept trim(std::span<const double> counts, double levels) {
  constexpr double quantile_step = 1e-5;
  const std::vector<float> sums = cumulative(counts);
  const auto quantile = [total = double{sums.back()}](double share) {
    return formulas::saturate(share * total);
  };
  Kept kept{0, std::ssize(counts) - 1};
  Kept reach = kept;  // The quantiles only move inwards, so each scan goes on from the one before.
  double least_error = std::numeric_limits<double>::infinity();
  for (double lower = 0, upper = 1; lower < upper;) {
    const float next_lower = quantile(lower + quantile_step);
    const float next_upper = quantile(upper - quantile_step);
    while (reach.first < kept.last && sums[reach.first] < next_lower) ++reach.first;
    while (reach.last > kept.first && sums[reach.last] > next_upper) --reach.last;
    reach = {std::min(reach.first, kept.last), std::max(reach.last, kept.first)};

    Kept proposed = kept;
    if (reach.first - kept.first > kept.last - reach.last) {
      proposed.first = reach.first;
      lower += quantile_step;
    } else {
      proposed.last = reach.last;
      upper -= quantile_step;
    }
    if (proposed == kept) continue;
    const double error = error_of(counts, proposed, levels);
    if (error > least_error) break;
    least_error = error;
    kept = proposed;
  }
  return kept;
}

}  // namespace

formulas::Interval search_histogram(std::span<const double> counts, formulas::Interval range, double levels,
                                    bool may_keep_all) {
  if (counts.empty() || !range.observed() || range.min >= range.max) return range;
  const Kept kept = trim(counts, levels);
  const Kept all{0, std::ssize(counts) - 1};
  if (may_keep_all && error_of(counts, all, levels) < error_of(counts, kept, levels)) return range;
  const float width = formulas::step_between(range.min, range.max, static_cast<float>(counts.size()));
  const auto edge = [&](std::int64_t bin) {
    const float value = range.min + width * static_cast<float>(bin);
    return std::isfinite(value) ? value
                                : formulas::saturate(range.min + double{width} * static_cast<double>(bin));
  };
  return {edge(kept.first), edge(kept.last + 1)};
}

}  // namespace bitgauge::observe
