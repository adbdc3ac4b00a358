#include "observe/exchange.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/fail.h"
#include "observe/checks.h"

namespace bitgauge::observe {
namespace {

using kernels::Extremes;

[[noreturn]] void fail_for_another_rank() {
  fail<ValueError>("observe: another rank could not observe its part of the batch; its error says why");
}

// Negated, a minimum travels in the same reduction as a maximum.
void put_extremes(Message& message, const Measurement& measurement, std::int64_t channels) {
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const Extremes found = measurement.channels.empty() ? Extremes{} : measurement.channels[channel];
    message.put(-found.min, found.max);
  }
}

void take_extremes(Message& message, Measurement& measurement, std::int64_t channels) {
  measurement.channels.resize(channels);
  for (Extremes& found : measurement.channels) {
    found.min = -message.take();
    found.max = message.take();
  }
}

void sum_non_finite(std::span<Measurement* const> measurements, const AllReduce& all_reduce) {
  Message message;
  for (const Measurement* each : measurements) message.put(each->non_finite());
  message.reduce(all_reduce, Reduction::sum);
  for (Measurement* each : measurements) {
    // Observers keep one count for all their channels.
    for (Extremes& found : each->channels) found.non_finite = 0;
    each->channels.front().non_finite = message.take<std::int64_t>();
  }
}

}  // namespace

void Measurement::add(const TensorView& shard, std::optional<std::int64_t> axis,
                      const std::optional<std::vector<std::int64_t>>& positions, const Executor& executor) {
  if (shard.size() == 0) return;
  if (const auto queue = device::Queue::find(shard.device, executor, "observe"); queue && !positions) {
    add(std::vector<Extremes>(channel_count(shard, axis, "observe")));
    queued.emplace_back(*queue, kernels::scan_parts(*queue, shard, resolve_axis(shard, axis, "observe")));
    return;
  }
  const std::vector<Extremes> found = measure(shard, axis, executor);
  if (!positions) return add(found);
  if (positions->size() != found.size()) {
    fail<ValueError>("observe: this shard has {} channels, but its placement gives it {}", found.size(),
                     positions->size());
  }
  std::vector<Extremes> spread(known_channels);
  for (std::size_t index = 0; index < found.size(); ++index) spread.at((*positions)[index]) = found[index];
  add(spread);
}

void Measurement::add(std::span<const Extremes> found) {
  const std::int64_t expected = channels.empty() ? known_channels : std::ssize(channels);
  if (expected != 0 && expected != std::ssize(found)) {
    fail<ValueError>("observe: the tensor has {} channels, but the observer has seen {}", found.size(),
                     expected);
  }
  channels.resize(found.size());
  for (std::size_t channel = 0; channel < found.size(); ++channel) channels[channel].merge(found[channel]);
}

void Measurement::collect() {
  for (const auto& [queue, partial] : std::exchange(queued, {}))
    add(kernels::download_extremes(queue, partial));
}

std::int64_t Measurement::non_finite() const {
  std::int64_t count = 0;
  for (const Extremes& found : channels) count += found.non_finite;
  return count;
}

void merge_across(std::span<Measurement* const> measurements, const AllReduce& all_reduce) {
  Message first;
  for (Measurement* each : measurements) {
    each->collect();
    const auto width = static_cast<double>(each->channels.size());
    first.put(each->refused, each->non_finite() > 0, width, width > 0 ? -width : -HUGE_VAL);
    put_extremes(first, *each, each->known_channels);
  }
  first.reduce(all_reduce, Reduction::max);
  if (std::ranges::any_of(measurements, &Measurement::refused)) return;

  Message second;
  std::vector<std::pair<Measurement*, std::int64_t>> late;
  std::vector<Measurement*> with_non_finite;
  for (Measurement* each : measurements) {
    if (first.take<bool>()) fail_for_another_rank();
    if (first.take<bool>()) with_non_finite.push_back(each);
    const auto most = first.take<std::int64_t>();
    const double fewest = -first.take();
    if (fewest < static_cast<double>(most)) {
      fail<ValueError>("observe: the tensor has {} channels on one rank and {} on another", fewest, most);
    }
    if (each->known_channels > 0) {
      take_extremes(first, *each, each->known_channels);
      if (most == 0) each->channels.clear();
    } else {
      put_extremes(second, *each, most);
      late.emplace_back(each, most);
    }
  }
  second.reduce(all_reduce, Reduction::max);
  for (const auto& [each, channels] : late) take_extremes(second, *each, channels);
  sum_non_finite(with_non_finite, all_reduce);
}

std::vector<std::int64_t> count_across(const LinearHistogram& state, const TensorView& shard,
                                       const Extremes& extremes, const AllReduce& all_reduce,
                                       const Executor& executor) {
  std::vector<std::int64_t> counts = count(state, shard, shard.size() > 0 ? extremes : Extremes{}, executor);
  Message message;
  for (const std::int64_t each : counts) message.put(each);
  message.reduce(all_reduce, Reduction::sum);
  for (std::int64_t& each : counts) each = message.take<std::int64_t>();
  return counts;
}

void merge_across(std::span<kernels::SketchCounts* const> sketches, bool refused,
                  const AllReduce& all_reduce) {
  if (sketches.empty()) return;
  Message outline;
  outline.put(refused);
  for (const auto* sketch : sketches) {
    outline.put(-sketch->min, sketch->max);
    for (int octave = 0; octave < kernels::sketch_octaves; ++octave)
      outline.put(sketch->octaves.contains(octave));
  }
  outline.reduce(all_reduce, Reduction::max);
  if (refused) return;
  if (outline.take<bool>()) fail_for_another_rank();

  Message counts;
  for (auto* sketch : sketches) {
    sketch->min = -outline.take<float>();
    sketch->max = outline.take<float>();
    counts.put(sketch->zeros, sketch->non_finite);
    for (int octave = 0; octave < kernels::sketch_octaves; ++octave) {
      if (!outline.take<bool>()) continue;
      for (const std::int64_t each : sketch->octaves[octave]) counts.put(each);
    }
  }
  counts.reduce(all_reduce, Reduction::sum);
  for (auto* sketch : sketches) {
    sketch->zeros = counts.take<std::int64_t>();
    sketch->non_finite = counts.take<std::int64_t>();
    for (auto& entry : sketch->octaves) {
      for (std::int64_t& each : entry.second) each = counts.take<std::int64_t>();
    }
  }
}

}  // namespace bitgauge::observe
