// What a model's input, its configuration and the user's options together say about preprocessing.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "bitgauge/data.h"
#include "core/input_spec.h"
#include "data/images/geometry.h"
#include "data/images/image.h"
#include "data/images/preprocessor.h"

namespace bitgauge::data {

struct Recipe {
  /// Throws ValueError, naming the flag, for options that are invalid or contradict `input`, and for a
  /// preprocessor in the folder `configuration` that is needed and cannot be followed.
  Recipe(const ImageOptions& options, const InputSpec& input, const std::filesystem::path& configuration);

  /// The shape of a batch of `rows` images.
  Dims batch_shape(std::int64_t rows, Size size) const;
  /// One line for the user.
  std::string describe() const;

  DType dtype;
  int channels = 3;
  bool channels_last = false;
  bool has_batch_axis = true;
  /// How many images the model insists on.
  std::optional<std::int64_t> fixed_batch;

  Geometry geometry;
  Filter filter = Filter::bilinear;
  bool bgr;
  /// A pixel becomes (pixel / 255 * gain - mean) / std.
  double gain = 1;
  /// One for each of the model's channels; none for raw pixels.
  std::vector<float> mean;
  std::vector<float> std;
  /// The file that the settings came from, for the summary. Empty without one.
  std::string source;

 private:
  Size read_layout(const InputSpec& input, bool grey);
  void choose_normalisation(const ImageOptions& options, const InputSpec& input,
                            const std::optional<Preprocessor>& own);
};

}  // namespace bitgauge::data
