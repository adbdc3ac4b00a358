#include "observe/range_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/fail.h"
#include "observe/magnitudes.h"

namespace bitgauge::observe {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
/// Searches try eight candidates in each octave.
const double coarse_step = std::exp2(1.0 / 8);

struct Problem {
  Magnitudes negative;
  Magnitudes positive;
  int steps;
  bool symmetric;

  Range within(double limit) const {
    return enclose(-std::min(negative.largest(), limit), std::min(positive.largest(), limit), symmetric);
  }
};

/// A scale, and how many of the steps lie below zero.
struct Grid {
  double scale = 0;
  int below = 0;
  double error = infinity;
};

double clipping_error(const Problem& problem, double scale, int below) {
  return problem.negative.clipping_error(scale * below) +
         problem.positive.clipping_error(scale * (problem.steps - below));
}

/// The clipping error is convex in the zero point, so bisection finds its minimum.
int least_clipping_zero(const Problem& problem, double scale) {
  if (problem.symmetric) return (problem.steps + 1) / 2;
  // Data of one sign keeps zero at the end of the range, which lets a Relu fold into the quantization.
  if (problem.positive.count() == 0) return problem.steps;
  int low = 0;
  int high = problem.steps;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (clipping_error(problem, scale, middle + 1) < clipping_error(problem, scale, middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

Grid best_grid(const Problem& problem, double scale) {
  const int centre = least_clipping_zero(problem, scale);
  // Rounding can favour a neighbour of the zero point that clips least.
  const int reach =
      problem.symmetric || problem.negative.count() == 0 || problem.positive.count() == 0 ? 0 : 1;
  Grid best;
  for (int below = std::max(0, centre - reach); below <= std::min(problem.steps, centre + reach); ++below) {
    const double error = problem.negative.quantization_error(scale, below) +
                         problem.positive.quantization_error(scale, problem.steps - below);
    if (error < best.error) best = {scale, below, error};
  }
  return best;
}

Range least_squares_range(const Problem& problem) {
  Grid best;
  const auto consider = [&](double scale) {
    const Grid grid = best_grid(problem, scale);
    if (grid.error < best.error) best = grid;
  };

  // The scale that just covers everything is exact for values that already lie on a grid, such as pixels.
  const Range all = problem.within(infinity);
  const double covering = (all.max - all.min) / problem.steps;
  consider(covering);
  // Zero must be a level, which can cost a step. From there, shrink until clipping alone costs more than the
  // best.
  double scale = covering * (problem.steps + 1) / problem.steps * (problem.steps < 4 ? 1.5 : 1);
  while (scale > covering * 0x1p-24 &&
         clipping_error(problem, scale, least_clipping_zero(problem, scale)) < best.error) {
    consider(scale);
    scale /= coarse_step;
  }
  for (const double step : {std::exp2(1.0 / 64), std::exp2(1.0 / 512)}) {
    const double centre = best.scale;
    for (int k = -7; k <= 7; ++k) consider(centre * std::pow(step, k));
  }

  if (problem.symmetric) return enclose(0, best.scale * problem.steps / 2, true);
  return {-best.below * best.scale, (problem.steps - best.below) * best.scale};
}

/// Compares the values, with those clipped piled at the ends, against what quantization keeps of the rest: an
/// even spread over the two halves of each step. Zeros are left out, since every range keeps them exactly.
double divergence(const Problem& problem, const Range& range) {
  constexpr int parts = 2;
  const int size = problem.steps * parts;
  const double total = problem.negative.count() + problem.positive.count();
  const auto count_below = [&](double value) {
    return value < 0 ? problem.negative.count_above(-value) : total - problem.positive.count_above(value);
  };
  const auto edge = [&](int i) { return range.min + (range.max - range.min) * i / size; };
  std::vector<double> cumulative(size + 1);
  for (int i = 0; i < size; ++i) cumulative[i] = count_below(edge(i));
  cumulative[size] = count_below(range.max);
  const double kept = cumulative[size] - cumulative[0];
  if (kept <= 0) return infinity;

  double sum = 0;
  for (int i = 0; i < size; ++i) {
    const double actual = (i + 1 == size ? total : cumulative[i + 1]) - (i == 0 ? 0 : cumulative[i]);
    if (actual <= 0) continue;
    const int step = i / parts * parts;
    const double spread = std::max((cumulative[step + parts] - cumulative[step]) / parts, 1e-4);
    sum += actual * std::log(actual / total / (spread / kept));
    // Chance alone makes two halves differ by half a nat, where the sketch is fine enough to tell them apart.
    // Left in, that would favour ranges with few steps in use.
    const bool resolved = std::abs(edge(i)) < 64 * (edge(parts) - edge(0));
    if (resolved && (i == step || cumulative[i] == cumulative[step])) sum -= 0.5;
  }
  return sum / total;
}

Range least_divergence_range(const Problem& problem) {
  const double most_clipped = 0.1 * (problem.negative.count() + problem.positive.count());
  Range best = problem.within(infinity);
  double least = infinity;
  double limit = std::max(problem.negative.largest(), problem.positive.largest());
  while (problem.negative.count_above(limit) + problem.positive.count_above(limit) <= most_clipped) {
    const double candidate = divergence(problem, problem.within(limit));
    if (candidate < least) {
      least = candidate;
      best = problem.within(limit);
    }
    // No range gains by ending in the empty stretch below an outlier.
    const auto next_value = [&](const Magnitudes& side) {
      return side.limit_leaving(side.count_above(limit));
    };
    limit =
        std::min(limit / coarse_step, std::max(next_value(problem.negative), next_value(problem.positive)));
  }
  return best;
}

Range percentile_range(const Problem& problem, double tail) {
  const Range range =
      enclose(-problem.negative.limit_leaving(tail), problem.positive.limit_leaving(tail), problem.symmetric);
  // In a tensor of nearly all zeros, the few other values are the signal.
  return range.min < range.max ? range : problem.within(infinity);
}

}  // namespace

void check(const RangeOptions& options) {
  if (options.levels < 2 || options.levels > 65536) {
    fail<ValueError>("a range needs 2 to 65536 levels, but got {}", options.levels);
  }
  if (!(options.percentile > 50 && options.percentile <= 100)) {
    fail<ValueError>("percentile must be above 50 and at most 100, but is {}", options.percentile);
  }
}

Range enclose(double min, double max, bool symmetric) {
  const double below = std::max(0.0, -min);
  const double above = std::max(0.0, max);
  return symmetric ? Range{-std::max(below, above), std::max(below, above)} : Range{0 - below, above};
}

Range search_range(const Sketch& sketch, const RangeOptions& options) {
  check(options);
  if (sketch.counts().octaves.empty()) return {};
  const Problem problem{Magnitudes(sketch, true), Magnitudes(sketch, false), options.levels - 1,
                        options.symmetric};
  switch (options.method) {
    case RangeMethod::mse:
      return least_squares_range(problem);
    case RangeMethod::entropy:
      return least_divergence_range(problem);
    case RangeMethod::percentile:
      return percentile_range(problem,
                              static_cast<double>(sketch.finite()) * (100 - options.percentile) / 100);
    case RangeMethod::minmax:
      break;
  }
  return problem.within(infinity);
}

}  // namespace bitgauge::observe
