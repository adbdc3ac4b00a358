// Figures over samples, and how far chance could have moved them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "bitgauge/verdict.h"

namespace bitgauge::evaluation {

/// The standard errors on each side of an interval.
inline constexpr double interval_errors = 2;

/// Of numbers that are not negative.
struct Tally {
  void add(double value) {
    ++count;
    sum += value;
    squares += value * value;
    most = std::max(most, value);
  }

  double mean() const { return count > 0 ? sum / count : 0; }
  std::optional<Measure::Interval> interval() const {
    if (count < 2) return std::nullopt;
    const double error = std::sqrt(std::max(squares / count - mean() * mean(), 0.0) / (count - 1));
    // A few samples often hold most of the error, so the interval is taken on a logarithmic scale.
    const double factor = error > 0 ? std::exp(interval_errors * error / mean()) : 1;
    return Measure::Interval{mean() / factor, mean() * factor};
  }

  double count = 0;
  double sum = 0;
  double squares = 0;
  double most = 0;
};

struct Share {
  void add(bool is_hit) {
    ++count;
    hits += is_hit ? 1 : 0;
  }

  double value() const { return count > 0 ? hits / count : 1; }
  /// Wilson's.
  Measure::Interval interval() const {
    constexpr double square = interval_errors * interval_errors;
    const double middle = (hits + square / 2) / (count + square);
    const double reach = interval_errors * std::sqrt(hits * (1 - value()) + square / 4) / (count + square);
    return {std::max(middle - reach, 0.0), std::min(middle + reach, 1.0)};
  }
  /// The least that chance would make of a true share of `expected`, in so many tries.
  double least_likely(double expected) const {
    return std::max(expected - interval_errors * std::sqrt(expected * (1 - expected) / std::max(count, 1.0)),
                    0.0);
  }

  double count = 0;
  double hits = 0;
};

}  // namespace bitgauge::evaluation
