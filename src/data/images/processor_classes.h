// The image processors of transformers that we follow, and what each assumes for a key that is left out.
#pragma once

#include <cstdint>
#include <string_view>

namespace bitgauge::data {

struct ProcessorClass {
  /// How it gets from "size" to the size of an image, where that is a way of its own.
  enum class Sizing : std::uint8_t { usual, convnext, poolformer, levit, detr, yolos, dpt };

  /// Without "ImageProcessor".
  std::string_view name;
  /// The values of "model_type" in config.json that stand for it, between spaces.
  std::string_view model_types;
  /// Both are JSON, and go before `shared_defaults`. A step that none of the three sets is off.
  std::string_view normalisation;
  std::string_view defaults;
  /// The steps that it never takes, whatever the file says, between spaces.
  std::string_view ignored_steps;
  Sizing sizing = Sizing::usual;
};

constexpr std::string_view shared_defaults = R"({
  "do_resize": true, "do_rescale": true, "do_normalize": true, "default_to_square": true, "resample": 3,
  "size": [224, 224], "crop_size": 224, "rescale_factor": 0.00392156862745098})";

/// Null if we do not know it. `name` is as a file spells it, such as "ViTFeatureExtractor".
const ProcessorClass* find_processor_class(std::string_view name);
const ProcessorClass* processor_class_of_model(std::string_view model_type);

bool has_word(std::string_view words, std::string_view word);

}  // namespace bitgauge::data
