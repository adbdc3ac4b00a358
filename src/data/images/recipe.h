// What a model's input and the user's options together say about preprocessing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bitgauge/data.h"
#include "core/input_spec.h"
#include "data/images/image.h"

namespace bitgauge::data {

struct Recipe {
  /// Throws ValueError, naming the flag, for options that are invalid or contradict `input`.
  Recipe(const ImageOptions& options, const InputSpec& input);

  /// The shape of a batch of `rows` images.
  Dims batch_shape(std::int64_t rows) const;
  /// For `Fit::crop`, the size that an image is resized to cover.
  Size cover() const;
  /// One line for the user.
  std::string describe() const;

  DType dtype;
  Size size;
  int channels = 3;
  bool channels_last = false;
  bool has_batch_axis = true;
  /// How many images the model insists on.
  std::optional<std::int64_t> fixed_batch;

  Fit fit;
  std::uint8_t pad = 114;
  bool bgr;
  /// One for each of the model's channels; none for raw pixels.
  std::vector<float> mean;
  std::vector<float> std;

 private:
  Size read_layout(const InputSpec& input);
  void choose_size(const std::vector<std::int64_t>& option, Size declared, const InputSpec& input);
  void choose_normalisation(const ImageOptions& options, const InputSpec& input);
};

}  // namespace bitgauge::data
