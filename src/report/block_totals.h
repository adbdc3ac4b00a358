#pragma once

#include <cstdint>

#include "bitgauge/summary.h"

namespace bitgauge::report {

/// Of the weights that are in blocks. One that layers share counts once.
struct BlockTotals {
  explicit BlockTotals(const BlockSummary& blocks) {
    std::int64_t bits = 0;
    for (const BlockSummary::Layer& layer : blocks.layers) {
      weights += layer.weights;
      bits += layer.weights * layer.bits;
    }
    if (weights > 0) mean_bits = static_cast<double>(bits) / static_cast<double>(weights);
  }

  std::int64_t weights = 0;
  /// Without scales and zero points.
  double mean_bits = 0;
};

}  // namespace bitgauge::report
