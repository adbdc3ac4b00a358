// The measures that fit each kind of output, other than the error about the mean.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "data/driver.h"
#include "evaluate/kinds/reading.h"

namespace bitgauge::evaluation {

/// One sample in both models, for each of their outputs.
struct Pair {
  std::span<const Sample* const> expected;
  std::span<const Sample* const> actual;
  /// Set for the first output of a decoder.
  const data::Transcript* transcript = nullptr;
};

class Judge {
 public:
  virtual ~Judge() = default;

  /// Returns how far apart the two are: a smooth figure that grows with the square of a small error. Unless
  /// the output holds detections, its shapes agree.
  virtual double add(const Pair& sample) = 0;
  /// The distance that is about at the bar.
  virtual double tolerance() const = 0;
  /// With their bars. Empty if the samples held nothing to judge in this way.
  virtual std::vector<Measure> measures() const = 0;
  /// The bar by which one of those tells a working model from a broken one, if it can.
  virtual std::optional<double> working_bar(Quantity quantity) const = 0;
  /// Adds the figures that belong to the whole model.
  virtual void report(Comparison& /*comparison*/) const {}
};

/// Each is for the output at `index`. Logits are divided by the `temperature`.
std::unique_ptr<Judge> judge_scores(std::size_t index, const Reading& reading, float temperature = 1);
std::unique_ptr<Judge> judge_labels(std::size_t index, const Reading& reading);
std::unique_ptr<Judge> judge_embeddings(std::size_t index, const Reading& reading);
std::unique_ptr<Judge> judge_detections(const BoxLayout& layout);

}  // namespace bitgauge::evaluation
