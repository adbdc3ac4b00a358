// The preprocessing that is published with a model, for transformers or for timm.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "bitgauge/data.h"
#include "data/images/geometry.h"

namespace bitgauge::data {

struct Preprocessor {
  std::filesystem::path file;
  Geometry geometry;
  /// Nothing if it is one that we lack.
  std::optional<Filter> filter;
  bool bgr = false;
  /// A pixel becomes (pixel / 255 * gain - mean) / std.
  double gain = 1;
  /// In the order red, green, blue, or one for all.
  std::vector<float> mean{0};
  std::vector<float> std{1};
  /// It is meant for grey images.
  bool grey = false;
};

/// From the first of processor_config.json, preprocessor_config.json and timm's config.json in `folder` that
/// has one. Throws Error, naming the file and the cause, for one that we cannot follow.
std::optional<Preprocessor> read_preprocessor(const std::filesystem::path& folder);

}  // namespace bitgauge::data
