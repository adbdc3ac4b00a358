// From waveforms to a model's inputs.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/sound/clip.h"

namespace bitgauge::data {

/// Whisper's window. The memory of attention grows with the square of the length.
constexpr std::int64_t usual_window_seconds = 30;

/// A shorter clip is padded with silence to this, a tenth of a second. The first layers of wav2vec2 need
/// 25 ms, and a spectrogram needs a few frames.
constexpr std::int64_t shortest_waveform(std::int64_t rate) { return rate / 10; }

class Frontend {
 public:
  struct Needs {
    std::int64_t rate = 0;
    /// The most values of one sample.
    std::int64_t window = 0;
    /// The fewest.
    std::int64_t shortest = 0;
    /// False if the model takes one waveform, with no axis for the batch.
    bool has_batch_axis = true;
    /// What is done to a waveform, for the summary.
    std::string description;
  };

  virtual ~Frontend() = default;
  virtual const Needs& needs() const = 0;
  /// One tensor for each input, with a row for each waveform, in whatever type came naturally. Any thread may
  /// call it.
  virtual std::vector<Tensor> inputs_for(std::span<const Waveform> waveforms) const = 0;
};

/// The waveform itself, at `options.rate`.
std::unique_ptr<Frontend> open_waveform(const DataOptions& options, std::span<const InputSpec> inputs);

/// What the feature extractor in the model's configuration makes of it. Null if there is no configuration.
std::unique_ptr<Frontend> open_features(const DataOptions& options, const Consumer& model);

}  // namespace bitgauge::data
