#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "pipeline/listing.h"

namespace bitgauge::pipeline {

/// A recipe carried out, and what the runtime makes of the result.
struct Product {
  std::vector<std::filesystem::path> staged;
  Listing listing;
  /// A lower rung for each layer that the runtime does not run as the recipe says.
  std::map<std::string, plan::Limit> faults;
  std::vector<std::string> warnings;
  bool is_float = false;
  /// What `Recipe::fuses_encoder` did, or else would do.
  Fusions fusions;
};

/// Sees the float model just before it is rewritten, and the result before its target tunes it.
struct Preview {
  std::function<void(const targets::Rescaled&, const targets::Layout&)> plan;
  std::function<void(const ir::Model&)> result;
};

/// Writes a model beside its place, and returns the file of each part.
using Stage = std::function<std::vector<std::filesystem::path>(const ir::Model&)>;

/// The model alone, before it is fused and tuned.
ir::Model carry_out(const ir::Model& prepared, const recipe::Recipe& recipe);

/// Stages the model, and has ONNX Runtime load it. Throws recipe::Mismatch.
Product produce(const ir::Model& prepared, const recipe::Recipe& recipe, const Stage& stage,
                const Preview& preview = {});

}  // namespace bitgauge::pipeline
