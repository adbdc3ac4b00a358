// What a layer is given in both streams, summed up for the rounder.
#pragma once

#include <optional>
#include <span>

#include "blocks/outliers.h"
#include "blocks/streams.h"
#include "data/padding.h"
#include "formats/blocks.h"
#include "ir/layer.h"

namespace bitgauge::blocks {

/// The earlier value that a product's output is added to, or null. The layer can make up for errors in that
/// too.
const ir::Value* residual_of(const ir::Node& layer);

struct Moments {
  /// As if these inputs had always been 0, so that they pass on no error and take none over.
  void leave_out(std::span<const std::int64_t> outliers);
  formats::SecondMoments inputs;
  OutlierCounts outlying;
  /// None while the streams are alike.
  std::optional<formats::Drift> drift;
  /// How many rows the layer really multiplied, of which `inputs` may hold only some.
  std::int64_t rows = 0;
};

/// `residual` may be null. If it is not, the drift fits this weight alone, and no other that reads the same
/// input. Each run holds the input of the mask, if there is one.
Moments gather_moments(const ir::Weight& weight, const ir::Value* residual,
                       const std::optional<data::Mask>& mask, bool wants_drift, std::span<Run* const> runs,
                       const Executor& executor);

}  // namespace bitgauge::blocks
