// How far one model's outputs are from another's.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "bitgauge/target.h"
#include "data/dataset.h"
#include "evaluate/noise.h"
#include "ir/channel_order.h"
#include "runtime/session.h"

namespace bitgauge::evaluation {

/// For a session that judges a model for `target`: without integer kernels where this host's would saturate
/// or do not exist.
runtime::SessionOptions judging_options(Target target, int threads);
/// For a session of the float model.
inline runtime::SessionOptions reference_options(int threads) {
  return {.threads = threads, .scores_in_maps = true};
}

/// Counts top-1 matches in a model's first output.
struct Top1 {
  /// Those whose output held scores, and the rows of scores in them.
  std::int64_t samples = 0;
  std::int64_t rows = 0;
  std::int64_t agreeing = 0;
  std::int64_t float_right = 0;
  std::int64_t int8_right = 0;
  std::int64_t first_classes = 0;

  /// For an output that may have one row of class scores for each sample.
  void add_samples(const Values& reference, const Values& quantized, const data::Batch& batch,
                   std::span<const std::int64_t> labels);
  /// For one of [batch, positions, classes]. Only the positions in `real` count.
  void add_positions(const Values& reference, const Values& quantized, const data::Batch& batch,
                     std::span<const data::Stretch> real);
  double share(std::int64_t count) const { return static_cast<double>(count) / static_cast<double>(rows); }
};

struct Score {
  /// `labels` are by sample index, and may be empty.
  Score(const runtime::Session& reference, const ir::ChannelOrder& order,
        std::span<const std::int64_t> labels);

  /// Both lists are in the order of the reference's outputs. Padded positions are left out.
  void add(const data::Batch& batch, std::span<const Tensor> expected, std::span<const Tensor> actual);

  std::vector<std::string> input_names;
  std::span<const std::int64_t> labels;
  /// Both for each output.
  std::vector<bool> has_channels_first;
  std::vector<NoiseMeter> meters;
  /// Whether the first output has class scores on its last axis, so that each position can be compared.
  bool begins_with_logits = false;
  Top1 top1;
  std::int64_t samples = 0;
};

}  // namespace bitgauge::evaluation
