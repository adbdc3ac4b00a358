#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace bitgauge {

/// How an image takes the model's size.
enum class Fit : std::uint8_t {
  crop,       ///< Resize so that the model's size is a share of the image (256 for 224), and keep the centre.
  stretch,    ///< Resize each axis on its own.
  letterbox,  ///< Resize to fit inside, keeping the proportions, and pad the rest.
};

/// How an image is resized. Both are antialiased, as Pillow's are.
enum class Filter : std::uint8_t { bilinear, bicubic };

/// Preprocessing of images. What is unset comes from the model and its configuration, or else is ImageNet's.
struct ImageOptions {
  /// One number for a square, or height and width.
  std::vector<std::int64_t> size;
  std::optional<Fit> fit;
  /// The pixel value, 0 to 255, around a letterboxed image. The default is 114.
  std::optional<int> pad;
  /// A float input gets (pixel / 255 - mean) / std. One number, or one for each channel in the model's order.
  std::vector<float> mean;
  std::vector<float> std;
  bool bgr = false;
  std::optional<Filter> filter;
  /// The share of each side that `Fit::crop` keeps. The default is 0.875.
  std::optional<double> crop;
};

/// How text becomes tokens. It needs Python with `transformers`.
struct TextOptions {
  /// The column or key that holds the text, or the two that hold a pair.
  std::vector<std::string> columns;
  /// A folder, a tokenizer.json or a name on the Hugging Face Hub, in place of the model's own tokenizer.
  std::string tokenizer;
  /// The most tokens of one sample.
  std::optional<std::int64_t> max_length;
};

/// For a model that takes a sample in several steps, and has inputs that the samples do not hold.
struct StepOptions {
  /// Outputs that are fed back, each with its input. Pairs with the usual names are found without this.
  std::map<std::string, std::string> state;
  /// Inputs that hold one number in every run.
  std::map<std::string, double> constants;
  /// How many samples of sound each step brings.
  std::optional<std::int64_t> chunk;
  /// How many of the samples before a chunk are given again in front of it.
  std::optional<std::int64_t> context;
};

/// Where samples come from and how they are batched.
struct DataOptions {
  /// A file of arrays, text or sound, an image, or a folder of one of those kinds.
  std::filesystem::path path;
  /// Use at most this many samples.
  std::optional<std::int64_t> samples;
  /// Samples in one run of the model. A model with a fixed batch size sets it.
  std::optional<std::int64_t> batch;
  /// Threads that read and decode ahead; 0 reads on the calling thread.
  std::optional<int> workers;
  ImageOptions image;
  TextOptions text;
  /// The samples of sound in one second, as the model wants them.
  std::optional<std::int64_t> rate;
  StepOptions steps;
};

/// Of the batches that a whole pass over the samples would make, every `count`-th from `index`.
struct Shard {
  std::int64_t index = 0;
  std::int64_t count = 1;
};

}  // namespace bitgauge
