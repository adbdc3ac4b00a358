// The samples of a check, in the order in which it takes them.
#pragma once

#include <functional>

#include "data/dataset.h"

namespace bitgauge::evaluation {

struct Selection {
  /// Which of the samples calibration did not see.
  enum class Unseen : std::uint8_t {
    unknown,
    none,
    held_out,
    unused,  ///< Those that a pass with the limit `calibrated` does not take.
    all,
  };

  using Body = std::function<void(data::Batch& batch, bool is_unseen)>;

  /// Gives `body` whole batches, the unseen ones first, until `is_over`. That is asked before each batch, and
  /// is told whether unseen ones may be left. The first `wanted` images are spread over their folder.
  void visit(std::int64_t wanted, const std::function<bool(bool has_unseen)>& is_over,
             const Body& body) const;

  const data::Dataset& dataset;
  /// The limit of the pass to choose from.
  std::int64_t samples = 0;
  Unseen unseen = Unseen::unknown;
  std::int64_t calibrated = 0;
};

}  // namespace bitgauge::evaluation
