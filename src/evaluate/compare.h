// Running two models on the same samples: error, agreement and time.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/quantize.h"
#include "data/dataset.h"
#include "ir/channel_order.h"

namespace bitgauge::evaluation {

struct CompareOptions {
  std::filesystem::path float_model;
  std::filesystem::path int8_model;
  /// What errors call the INT8 model.
  std::string int8_name;
  /// Of the float model.
  ir::ChannelOrder order;
  Target target{};
  std::int64_t samples = 0;
  /// By sample index; may be empty.
  std::span<const std::int64_t> labels;
  int threads = 0;
  Progress progress;
};

/// Adds to `warnings` if the INT8 model is slower or much noisier.
Comparison compare(const data::Dataset& dataset, const CompareOptions& options,
                   std::vector<std::string>& warnings);

}  // namespace bitgauge::evaluation
