#include "observe/synchronize.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "core/fail.h"
#include "observe/exchange.h"

namespace bitgauge::observe {
namespace {

using Kind = Tally::Kind;

/// Tells states apart that differ by chance. It is no defence against forgery.
class Digest {
 public:
  template <class Number>
  void add(Number number) {
    state_ = (state_ ^ std::bit_cast<std::uint64_t>(static_cast<double>(number))) * 0x9E3779B97F4A7C15U;
    state_ ^= state_ >> 32;
  }
  template <class Numbers>
  void add_each(const Numbers& numbers) {
    for (const auto number : numbers) add(number);
  }
  /// A whole number that float64 holds exactly.
  double value() const { return static_cast<double>(state_ >> 12); }

 private:
  std::uint64_t state_ = 1;
};

// Messages of different lengths would hang or abort the transport, so this one has a fixed length.
void require_same_observers(std::span<const Tally> tallies, const AllReduce& all_reduce) {
  Digest layout;
  for (const Tally& tally : tallies) {
    layout.add(static_cast<int>(tally.kind));
    layout.add(tally.all.bins.size());
  }
  Message message;
  message.put(tallies.size(), -std::ssize(tallies), layout.value(), -layout.value());
  message.reduce(all_reduce, Reduction::max);
  const double most = message.take();
  const double fewest = -message.take();
  if (fewest != most) fail<ValueError>("synchronize: one rank has {} observers and another {}", fewest, most);
  const double highest = message.take();
  if (highest != -message.take()) {
    fail<ValueError>("synchronize: the ranks' observers differ in kind, in order or in their number of bins");
  }
}

double digest_of(const Seen& seen) {
  Digest digest;
  digest.add_each(seen.min);
  digest.add_each(seen.max);
  digest.add_each(seen.bins);
  digest.add(seen.non_finite);
  digest.add(seen.sketch.zeros);
  digest.add(seen.sketch.non_finite);
  for (const auto& [octave, bins] : seen.sketch.octaves) {
    digest.add(octave);
    digest.add_each(bins);
  }
  return digest.value();
}

/// Leaves in `common` only what this rank must not count, because an earlier rank holds the same.
void keep_only_repeats(std::span<Tally> tallies, int rank, int ranks, const AllReduce& all_reduce) {
  Message message;
  for (const Tally& tally : tallies) {
    for (int slot = 0; slot < ranks; ++slot) message.put(slot == rank ? digest_of(tally.common) : 0);
  }
  message.reduce(all_reduce, Reduction::max);
  std::vector<double> digests(ranks);
  for (Tally& tally : tallies) {
    for (double& digest : digests) digest = message.take();
    if (std::ranges::find(digests, digests[rank]) == digests.begin() + rank) tally.common = {};
  }
}

void subtract(kernels::SketchCounts& from, const kernels::SketchCounts& part) {
  from.zeros -= part.zeros;
  from.non_finite -= part.non_finite;
  for (const auto& [octave, bins] : part.octaves) {
    std::ranges::transform(from.octaves[octave], bins, from.octaves[octave].begin(), std::minus());
  }
}

formulas::Interval range_of(const Seen& seen, std::size_t channel) {
  return channel < seen.min.size() ? formulas::Interval{seen.min[channel], seen.max[channel]}
                                   : formulas::Interval{};
}

/// Resamples a histogram to a range that holds its own.
void widen(Seen& seen, formulas::Interval range, std::int64_t upsample_rate) {
  if (!range.observed()) return;
  const RunningRange running({seen.min.data(), DType::float32, {1}}, {seen.max.data(), DType::float32, {1}},
                             {&seen.non_finite, DType::int64, {1}});
  const LinearHistogram state(running, {seen.bins.data(), DType::float64, {std::ssize(seen.bins)}},
                              upsample_rate);
  update(state, {range.min, range.max}, std::vector<std::int64_t>(seen.bins.size()));
}

void put_bins(Message& message, Tally& tally, formulas::Interval joined) {
  if (!tally.common.bins.empty()) {
    widen(tally.common, range_of(tally.all, 0), tally.upsample_rate);
    std::ranges::transform(tally.all.bins, tally.common.bins, tally.all.bins.begin(), std::minus());
  }
  widen(tally.all, joined, tally.upsample_rate);
  for (const double count : tally.all.bins) message.put(count);
}

// The common part was subtracted after one resampling, but may have gone through several, which spread it a
// little further. A bin that came out below zero borrows from its neighbours, so the total stays.
void take_bins(Message& message, std::vector<double>& bins) {
  double debt = 0;
  const auto settle = [&](double& count) {
    const double balance = count + debt;
    count = std::max(balance, 0.0);
    debt = balance - count;
  };
  for (double& count : bins) count = message.take();
  for (double& count : bins) settle(count);
  for (auto count = bins.rbegin(); count != bins.rend(); ++count) settle(*count);
}

void put_averages(Message& message, const Seen& seen, std::size_t channels) {
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const formulas::Interval range = range_of(seen, channel);
    const bool observed = range.observed();
    message.put(observed, observed ? range.min : 0, observed ? range.max : 0);
  }
}

// Equal float32 values sum exactly in float64, so ranks that already agree keep their bits.
void take_averages(Message& message, Seen& seen) {
  for (std::size_t channel = 0; channel < seen.min.size(); ++channel) {
    const double ranks = message.take();
    const double min = message.take();
    const double max = message.take();
    if (ranks == 0) continue;
    seen.min[channel] = static_cast<float>(min / ranks);
    seen.max[channel] = static_cast<float>(max / ranks);
  }
}

/// The union of each tally's ranges, as a state that holds nothing else.
std::vector<Seen> join_ranges(std::span<const Tally> tallies, const AllReduce& all_reduce) {
  std::vector<Measurement> measurements(tallies.size());
  std::vector<Measurement*> pointers;
  for (const Tally& tally : tallies) {
    Measurement* const measurement = pointers.emplace_back(&measurements[pointers.size()]);
    for (std::size_t channel = 0; channel < tally.all.min.size(); ++channel) {
      const formulas::Interval range = range_of(tally.all, channel);
      measurement->channels.push_back(range.observed() ? kernels::Extremes{range.min, range.max}
                                                       : kernels::Extremes{});
    }
  }
  merge_across(pointers, all_reduce);
  std::vector<Seen> joined;
  for (const Measurement& measurement : measurements) {
    Seen& seen = joined.emplace_back();
    for (const kernels::Extremes& found : measurement.channels) {
      seen.min.push_back(static_cast<float>(found.min));
      seen.max.push_back(static_cast<float>(found.max));
    }
  }
  return joined;
}

void merge_ranges_and_bins(std::span<Tally> tallies, const AllReduce& all_reduce) {
  const std::vector<Seen> joined = join_ranges(tallies, all_reduce);
  Message sums;
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    Tally& tally = tallies[index];
    sums.put(std::max<std::int64_t>(tally.all.non_finite - tally.common.non_finite, 0));
    if (tally.kind == Kind::moving_average) put_averages(sums, tally.all, joined[index].min.size());
    if (tally.kind == Kind::histogram) put_bins(sums, tally, range_of(joined[index], 0));
    tally.all.min = joined[index].min;
    tally.all.max = joined[index].max;
  }
  sums.reduce(all_reduce, Reduction::sum);
  for (Tally& tally : tallies) {
    tally.all.non_finite = sums.take<std::int64_t>();
    if (tally.kind == Kind::moving_average) take_averages(sums, tally.all);
    if (tally.kind == Kind::histogram) take_bins(sums, tally.all.bins);
  }
}

void check(const Tally& tally) {
  for (const Seen* seen : {&tally.all, &tally.common}) {
    const bool binned = tally.kind == Kind::histogram && (seen == &tally.all || !seen->bins.empty());
    if (seen->min.size() != seen->max.size() ||
        (binned && (seen->min.size() != 1 || seen->bins.size() != tally.all.bins.size()))) {
      fail<ValueError>("synchronize: the buffers of an observer do not match in size");
    }
  }
}

}  // namespace

void synchronize(std::span<Tally> tallies, int rank, int ranks, const AllReduce& all_reduce) {
  if (rank < 0 || rank >= ranks) fail<ValueError>("synchronize: there is no rank {} among {}", rank, ranks);
  std::ranges::for_each(tallies, [](const Tally& tally) { check(tally); });
  require_same_observers(tallies, all_reduce);
  keep_only_repeats(tallies, rank, ranks, all_reduce);
  merge_ranges_and_bins(tallies, all_reduce);

  std::vector<kernels::SketchCounts*> sketches;
  for (Tally& tally : tallies) {
    if (tally.kind != Kind::sketch) continue;
    subtract(tally.all.sketch, tally.common.sketch);
    sketches.push_back(&tally.all.sketch);
  }
  merge_across(sketches, false, all_reduce);
}

}  // namespace bitgauge::observe
