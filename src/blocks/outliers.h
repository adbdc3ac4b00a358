// The kernel rounds its input to 8 bits by blocks, so one channel that is always huge wipes out its
// neighbours. Such channels before GPT-2's head would give several times the divergence of all its
// weights. They are multiplied in float instead, as in LLM.int8 (Dettmers et al., 2022).
#pragma once

#include <cstdint>
#include <vector>

#include "formats/matrix.h"
#include "ir/layer.h"

namespace bitgauge::blocks {

class OutlierCounts {
 public:
  explicit OutlierCounts(std::int64_t inputs) : counts_(inputs) {}

  void add(formats::Matrix<const float> rows);
  /// In rising order.
  std::vector<std::int64_t> outliers() const;

 private:
  std::vector<float> counts_;
  std::int64_t rows_ = 0;
};

/// For want of samples: those that the gains of a normalisation suggest, if the layer is a head behind one.
std::vector<std::int64_t> guess_outliers(const ir::Weight& layer);

}  // namespace bitgauge::blocks
