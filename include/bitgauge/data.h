#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace bitgauge {

/// How an image takes the model's size.
enum class Fit : std::uint8_t {
  crop,       ///< Resize so that the model's size is 87.5% of the image (256 for 224), and keep the centre.
  stretch,    ///< Resize each axis on its own.
  letterbox,  ///< Resize to fit inside, keeping the proportions, and pad the rest.
};

/// Preprocessing of images. What is unset comes from the model, or else is ImageNet's.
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
};

/// Where samples come from and how they are batched.
struct DataOptions {
  /// A folder of images, a .npy or .npz file, or a folder of those.
  std::filesystem::path path;
  /// Use at most this many samples.
  std::optional<std::int64_t> samples;
  /// Samples in one run of the model. A model with a fixed batch size sets it.
  std::optional<std::int64_t> batch;
  /// Threads that read and decode ahead; 0 reads on the calling thread.
  std::optional<int> workers;
  ImageOptions image;
};

/// Of the batches that a whole pass over the samples would make, every `count`-th from `index`.
struct Shard {
  std::int64_t index = 0;
  std::int64_t count = 1;
};

}  // namespace bitgauge
