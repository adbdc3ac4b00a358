#include "evaluate/noise.h"

#include <algorithm>
#include <cmath>

#include "kernels/row_errors.h"

namespace bitgauge::evaluation {
namespace {

/// With fewer values than this, the power of a channel or of a sample is mostly chance.
constexpr std::int64_t fewest_values = 8;
/// A sample counts as at least this share of the usual power, so that silence need not be exact.
constexpr double quietest_sample = 1e-4;
/// A shorter row is not worth a call of the vector kernel.
constexpr std::int64_t shortest_long_row = 32;
/// So many rows of a large vocabulary are still in the cache when the kernel comes to them.
constexpr std::size_t rows_at_once = 8;

double decibels(double ratio) { return Power{1, ratio}.decibels(); }

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// One channel of one sample.
struct Sums {
  void operator+=(const Sums& more) {
    *this = {count + more.count, first + more.first, second + more.second, noise + more.noise};
  }

  double count = 0;
  /// Of the distances from its centre, and of their squares.
  double first = 0;
  double second = 0;
  double noise = 0;
};

struct Measured {
  /// With an `axis` of -1 there is one channel. `centres` may be empty, for zeros.
  Measured(const Sample& expected, const Sample& actual, int axis, bool is_relative,
           std::span<const double> centres) {
    const Rows rows(expected.shape, axis);
    channels.resize(rows.length);
    const std::vector<double> zeros(centres.empty() ? rows.length : 0);
    if (centres.empty()) centres = zeros;
    if (rows.stride == 1 && rows.length >= shortest_long_row) {
      add_long_rows(expected, actual, rows, is_relative, centres);
    } else {
      rows.for_each(expected, [&](std::int64_t first) {
        add_row(expected, actual, rows, first, is_relative, centres);
      });
    }
    for (const Sums& sums : channels) all += sums;
  }

  void add_row(const Sample& expected, const Sample& actual, const Rows& rows, std::int64_t first,
               bool is_relative, std::span<const double> centres) {
    double theirs = 0;
    double ours = 0;
    if (is_relative && rows.length > 1) {
      double count = 0;
      for (std::int64_t c = 0, at = first; c < rows.length; ++c, at += rows.stride) {
        if (!std::isfinite(expected.values[at]) || !std::isfinite(actual.values[at])) continue;
        theirs += expected.values[at];
        ours += actual.values[at];
        ++count;
      }
      theirs /= count;
      ours /= count;
    }
    for (std::int64_t c = 0, at = first; c < rows.length; ++c, at += rows.stride) {
      const double x = expected.values[at];
      const double y = actual.values[at];
      if (!std::isfinite(x + y)) {
        non_finite += std::isfinite(x) ? 1 : 0;
        continue;
      }
      product += x * y;
      their_square += x * x;
      our_square += y * y;
      const double distance = x - theirs - centres[c];
      const double error = (y - ours) - (x - theirs);
      channels[c] += {1, distance, distance * distance, error * error};
    }
  }

  /// Those that are finite throughout go to the kernel.
  void add_long_rows(const Sample& expected, const Sample& actual, const Rows& rows, bool is_relative,
                     std::span<const double> centres) {
    kernels::RowErrors errors(rows.length);
    std::vector<kernels::RowPair> waiting;
    double count = 0;
    rows.for_each(expected, [&](std::int64_t first) {
      const double theirs = kernels::sum_of(expected.values.subspan(first, rows.length));
      const double ours = kernels::sum_of(actual.values.subspan(first, rows.length));
      if (!std::isfinite(theirs + ours)) return add_row(expected, actual, rows, first, is_relative, centres);
      const auto shift = [&](double sum) { return is_relative ? sum / static_cast<double>(rows.length) : 0; };
      waiting.push_back({&expected.values[first], &actual.values[first], shift(theirs), shift(ours)});
      ++count;
      if (waiting.size() < rows_at_once) return;
      kernels::add_row_errors(waiting, centres, errors);
      waiting.clear();
    });
    kernels::add_row_errors(waiting, centres, errors);
    for (std::size_t c = 0; c < channels.size(); ++c)
      channels[c] += {count, errors.first[c], errors.second[c], errors.noise[c]};
    product += errors.product;
    their_square += errors.their_square;
    our_square += errors.our_square;
  }

  std::vector<Sums> channels;
  Sums all;
  double product = 0;
  double their_square = 0;
  double our_square = 0;
  /// How many values were finite in `expected` only.
  std::int64_t non_finite = 0;
};

bool has_channels(const Sample& sample, int axis, std::int64_t count) {
  return axis < 0 || (axis < sample.shape.size() && sample.shape[axis] == count);
}

}  // namespace

Baseline::Baseline(Form given, std::span<const Sample* const> first) : form(given) {
  const std::int64_t count = form.axis < 0 || first.empty() ? 1 : first[0]->shape[form.axis];
  // An axis whose length changes holds positions, not channels.
  if (!std::ranges::all_of(first, [&](const Sample* each) { return has_channels(*each, form.axis, count); }))
    form.axis = -1;
  centres.resize(form.axis < 0 ? 1 : count);
  const auto medians = [&](double Sums::* field) {
    std::vector<std::vector<double>> found(centres.size() + 1);
    for (const Sample* sample : first) {
      Measured measured(*sample, *sample, form.axis, form.is_relative, centres);
      measured.channels.push_back(measured.all);
      for (std::size_t c = 0; c < found.size(); ++c) {
        if (const Sums& sums = measured.channels[c]; sums.count > 0)
          found[c].push_back(sums.*field / sums.count);
      }
    }
    std::vector<double> result(found.size());
    std::ranges::transform(found, result.begin(), median);
    power = result.back();
    result.pop_back();
    return result;
  };
  centres = medians(&Sums::first);
  powers = medians(&Sums::second);
  if (power > 0) return;
  // Nothing varies, as with a single row. Then the values themselves are the signal.
  std::ranges::fill(centres, 0);
  powers = medians(&Sums::second);
}

double NoiseMeter::add(const Sample& expected, const Sample& actual) {
  const Baseline& usual = *baseline_;
  const bool fits = has_channels(expected, usual.form.axis, std::ssize(usual.centres));
  if (!fits) channels_.clear();
  Measured measured(expected, actual, fits ? usual.form.axis : -1, usual.form.is_relative,
                    fits ? std::span(usual.centres) : std::span<const double>());
  non_finite_ += measured.non_finite;
  Sums& all = measured.all;
  if (all.count == 0) return 0;
  if (!fits) all.second -= all.first * all.first / all.count;

  // A sample of zeros has no direction.
  if (measured.their_square > 0) {
    ++cosine_count_;
    if (measured.our_square > 0)
      cosines_ += measured.product / std::sqrt(measured.their_square) / std::sqrt(measured.our_square);
  }
  const double least = usual.form.may_be_empty || all.count < fewest_values ? 1 : quietest_sample;
  const double signal = std::max({all.second / all.count, least * usual.power, 1e-60});
  const double ratio = all.noise / all.count / signal;
  ratios_.add(ratio);

  Tally of_channels;
  for (std::size_t c = 0; c < channels_.size(); ++c) {
    const Sums& sums = measured.channels[c];
    if (usual.powers[c] == 0 || sums.count == 0) continue;
    channels_[c] = {channels_[c].signal + sums.second / signal, channels_[c].noise + sums.noise / signal,
                    channels_[c].count + static_cast<std::int64_t>(sums.count)};
    of_channels.add(sums.noise / std::max(sums.second, sums.count * usual.powers[c] * signal / usual.power));
  }
  return of_channels.count > 0 && !usual.form.may_be_empty ? (ratio + of_channels.mean()) / 2 : ratio;
}

Measure NoiseMeter::overall() const {
  Measure measure{Quantity::sqnr, decibels(ratios_.mean())};
  if (const auto interval = ratios_.interval())
    measure.interval = {decibels(interval->high), decibels(interval->low)};
  return measure;
}

Measure NoiseMeter::worst_sample() const { return {Quantity::worst_sample, decibels(ratios_.most)}; }

std::optional<OutputNoise::Channel> NoiseMeter::worst_channel(std::int64_t first) const {
  std::optional<OutputNoise::Channel> worst;
  for (std::int64_t index = first; baseline_->form.axis >= 0 && index < std::ssize(channels_); ++index) {
    const Power& channel = channels_[index];
    if (channel.signal == 0 || channel.count < fewest_values) continue;
    if (!worst || channel.decibels() < worst->sqnr) worst = {baseline_->form.axis, index, channel.decibels()};
  }
  return worst;
}

std::optional<double> NoiseMeter::cosine() const {
  if (cosine_count_ == 0) return std::nullopt;
  return std::min(cosines_ / static_cast<double>(cosine_count_), 1.0);
}

}  // namespace bitgauge::evaluation
