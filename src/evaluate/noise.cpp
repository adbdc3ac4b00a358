#include "evaluate/noise.h"

#include <algorithm>
#include <cmath>

namespace bitgauge::evaluation {
namespace {

/// With fewer values than this, the power of a channel or of a sample is mostly chance.
constexpr std::int64_t fewest_values = 8;
/// A sample counts as at least this share of the usual power, so that silence need not be exact.
constexpr double quietest_sample = 1e-4;

double decibels(double ratio) { return Power{1, ratio}.decibels(); }

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// One channel of one sample.
struct Sums {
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
    rows.for_each(expected, [&](std::int64_t first) {
      const auto each = [&](const auto& body) {
        for (std::int64_t c = 0, at = first; c < rows.length; ++c, at += rows.stride) {
          const double x = expected.values[at];
          const double y = actual.values[at];
          if (std::isfinite(x + y)) body(c, x, y);
        }
      };
      double theirs = 0;
      double ours = 0;
      double count = 0;
      if (is_relative && rows.length > 1) {
        each([&](std::int64_t, double x, double y) {
          theirs += x;
          ours += y;
          ++count;
        });
        theirs /= count;
        ours /= count;
      }
      each([&](std::int64_t c, double x, double y) {
        product += x * y;
        their_square += x * x;
        our_square += y * y;
        const double distance = x - theirs - (centres.empty() ? 0 : centres[c]);
        const double error = (y - ours) - (x - theirs);
        Sums& sums = channels[c];
        sums = {sums.count + 1, sums.first + distance, sums.second + distance * distance,
                sums.noise + error * error};
      });
    });
    for (const Sums& sums : channels)
      all = {all.count + sums.count, all.first + sums.first, all.second + sums.second,
             all.noise + sums.noise};
  }

  std::vector<Sums> channels;
  Sums all;
  double product = 0;
  double their_square = 0;
  double our_square = 0;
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
  for (const auto [begin, end] : expected.real) {
    for (std::int64_t at = begin; at < end; ++at)
      non_finite_ += !std::isfinite(actual.values[at]) && std::isfinite(expected.values[at]);
  }
  const bool fits = has_channels(expected, usual.form.axis, std::ssize(usual.centres));
  if (!fits) channels_.clear();
  Measured measured(expected, actual, fits ? usual.form.axis : -1, usual.form.is_relative,
                    fits ? std::span(usual.centres) : std::span<const double>());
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
