// The tuned constants of the search. Harm is in the units of `Scorecard::strain`, and time in the products of
// one float layer.
#pragma once

#include <cstdint>

namespace bitgauge::search::constants {

// What the search may spend, in passes over the calibration samples.

/// On running the simulation, to find the layers at fault and to try other ranges.
inline constexpr std::int64_t blame_passes = 3;
inline constexpr std::int64_t range_passes = 1;
/// A pass counts as at least so many runs of the probes, and its samples as within these bounds.
inline constexpr std::int64_t fewest_runs = 12;
inline constexpr std::int64_t fewest_samples = 16;
inline constexpr std::int64_t most_samples = 512;
/// On the products that compensated rounding takes. It may always spend about a second.
inline constexpr double compensation_passes = 4;
inline constexpr double least_compensation_work = 4e10;
/// On real models that are written and checked. A count of right answers says less of how far off a trial is,
/// so it gets more.
inline constexpr int most_trials = 5;
inline constexpr int most_blind_trials = 10;

// Other ranges.

/// What a range is multiplied by. One that helps is applied again.
inline constexpr double wider = 1.4;
inline constexpr double narrower = 0.7;
/// It must leave no more than this share of the harm.
inline constexpr double range_gain = 0.8;
/// No range is tried alone that does less than this share of the harm that is allowed.
inline constexpr double least_range_harm = 0.05;

// Compensated rounding.

/// A layer gets so many rows of inputs for each weight of a filter, and no fewer than the least.
inline constexpr std::int64_t rows_for_each_input = 4;
inline constexpr std::int64_t fewest_rows = 2048;
/// It is not tried if weights cause less than this share of the harm that is allowed.
inline constexpr double least_weight_harm = 0.15;

// What stepping down costs.

/// An integer product takes about this share of a float one's time, between VNNI's quarter and AVX2's half.
inline constexpr double integer_time = 0.35;
/// A step of one row waits for its weights to come from memory, and takes about as long as so many rows.
inline constexpr std::int64_t rows_of_one_step = 16;
/// One pass over a value, to convert it or to find its range.
inline constexpr double value_time = 8;
/// A file that grows by a quarter is as bad as a model that takes twice as long.
inline constexpr double size_weight = 4;
/// With so many more bytes, the weights still take under a third of what they did.
inline constexpr double modest_growth = 0.2;

// Aiming.

/// A trial aims at this share of the bar, and one that passes above the second share is near enough.
inline constexpr double aim = 0.85;
inline constexpr double near_enough = 0.7;
/// For a margin, the harm of a model that passes is cut to this share at the most.
inline constexpr double margin_price = 0.3;
/// No trial is spent to save less than this share of the time.
inline constexpr double least_saving = 0.03;
/// To save this share, as many trials again are spent.
inline constexpr double large_saving = 0.25;

}  // namespace bitgauge::search::constants
