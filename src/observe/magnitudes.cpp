#include "observe/magnitudes.h"

#include <algorithm>

namespace bitgauge::observe {

Magnitudes::Magnitudes(const Sketch& sketch, bool negative) {
  const kernels::SketchCounts& counts = sketch.counts();
  const double nearest = negative ? -counts.max : counts.min;
  const double farthest = negative ? -counts.min : counts.max;
  for (const auto& [octave, bins] : counts.octaves) {
    if ((octave >= 256) != negative) continue;
    for (int bin = 0; bin < kernels::sketch_bins_per_octave; ++bin) {
      if (bins[bin] == 0) continue;
      const std::uint32_t key = octave % 256 * kernels::sketch_bins_per_octave + bin;
      bins_.push_back({std::max<double>(kernels::sketch_edge(key), nearest),
                       std::min<double>(kernels::sketch_edge(key + 1), farthest),
                       static_cast<double>(bins[bin])});
    }
  }

  squares_below_.push_back(0);
  for (const auto& [low, high, count] : bins_) {
    squares_below_.push_back(squares_below_.back() + count * (low * low + low * high + high * high) / 3);
  }
  tails_.resize(bins_.size() + 1);
  for (std::size_t i = bins_.size(); i-- > 0;) {
    const auto& [low, high, count] = bins_[i];
    const Tail above = i + 1 < bins_.size() ? tails_[i + 1].moved_down(bins_[i + 1].low - low) : Tail{};
    const double width = high - low;
    tails_[i] = {above.count + count, above.distance + count * width / 2,
                 above.squared_distance + count * width * width / 3};
  }
}

std::size_t Magnitudes::first_above(double limit) const {
  return std::ranges::upper_bound(bins_, limit, {}, &Bin::high) - bins_.begin();
}

Magnitudes::Tail Magnitudes::tail_above(double limit) const {
  std::size_t i = first_above(limit);
  Tail cut;
  if (i < bins_.size() && bins_[i].low < limit) {
    const auto& [low, high, count] = bins_[i++];
    const double width = high - limit;
    const double share = count * width / (high - low);
    cut = {share, share * width / 2, share * width * width / 3};
  }
  const Tail rest = i < bins_.size() ? tails_[i].moved_down(bins_[i].low - limit) : Tail{};
  return {cut.count + rest.count, cut.distance + rest.distance, cut.squared_distance + rest.squared_distance};
}

double Magnitudes::count_above(double limit) const { return tail_above(limit).count; }

double Magnitudes::clipping_error(double limit) const { return tail_above(limit).squared_distance; }

double Magnitudes::limit_leaving(double count) const {
  const auto within =
      std::ranges::partition_point(tails_, [&](const Tail& tail) { return tail.count > count; });
  if (within == tails_.begin()) return 0;
  const Bin& bin = bins_[within - tails_.begin() - 1];
  return bin.high - (bin.high - bin.low) * (count - within->count) / bin.count;
}

double Magnitudes::quantization_error(double scale, int steps) const {
  const double limit = scale * steps;
  // What rounds to zero costs its own square.
  std::size_t i = first_above(std::min(scale / 2, limit));
  const double ends = squares_below_[i] + clipping_error(limit);

  const double inverse = 1 / scale;
  // Adding 2^52 leaves no room for a fraction, and needs no call into the maths library.
  const auto nearest = [](double position) { return position + 0x1p52 - 0x1p52; };
  double rounding = 0;
  for (; i < bins_.size() && bins_[i].low < limit; ++i) {
    const auto& [low, high, count] = bins_[i];
    // In units of the scale, the integral of the squared error from 0 to level + rest is level/12 + rest^3/3.
    const double from = low * inverse;
    const double to = std::min(high, limit) * inverse;
    const double first = from - nearest(from);
    const double last = to - nearest(to);
    const double integral =
        (nearest(to) - nearest(from)) / 12 + (last * last * last - first * first * first) / 3;
    rounding += count * (high > low ? integral * scale / (high - low) : first * first);
  }
  return ends + rounding * scale * scale;
}

}  // namespace bitgauge::observe
