// The part of `quantize` that makes a recipe with weights in blocks.
#pragma once

#include <functional>

#include "blocks/rounding.h"
#include "evaluate/check.h"
#include "plan/options.h"

namespace bitgauge::pipeline {

class BlockPlanner {
 public:
  /// The bytes of the files that a recipe gives.
  using Weigh = std::function<std::int64_t(const recipe::Recipe&)>;

  /// Throws if the model has no weight for blocks, or cannot be made as small as `options` ask. `options`
  /// must outlive this object. `favours_decoding` is for a decoder with samples; without them its error is
  /// too large to trade any for speed.
  BlockPlanner(const QuantizeOptions& options, const ir::Model& prepared, const plan::Options& rules,
               std::size_t files, bool favours_decoding, Weigh weigh);

  /// Whether `QuantizeOptions::max_size` has room for a byte for each weight.
  bool has_room_for_int8() const;
  /// `pass` is none without data.
  std::pair<recipe::Recipe, BlockSummary> plan(const std::optional<calibration::Pass>& pass, bool holds_out,
                                               const evaluation::Original& original,
                                               std::vector<std::string>& warnings) &&;

 private:
  int copies_of(const blocks::Unit& unit) const;
  /// With the units' present formats.
  std::int64_t bytes_of_files() const;
  void spend_bytes(std::span<const double> harms);
  void round(blocks::Samples* samples, const evaluation::Original& original);

  const QuantizeOptions& options_;
  /// It draws the same random numbers in each run.
  ir::Model model_;
  std::size_t files_;
  Weigh weigh_;
  recipe::Recipe rest_;
  std::vector<blocks::Unit> units_;
  /// The bytes of the files beside those of the units.
  std::int64_t overhead_ = 0;
};

/// For a recipe that was given. It lacks the noise of the layers.
BlockSummary summarise_blocks(const ir::Model& prepared, const recipe::Recipe& recipe);

}  // namespace bitgauge::pipeline
