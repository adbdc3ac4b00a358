// A WAV, FLAC, Ogg or MP3 file. The decoders are libraries; the check of its length and the windows are ours.
#include <vector>

#include "data/dataset.h"
#include "target.h"

namespace bitgauge::fuzz {

void run(std::string_view bytes) {
  const std::filesystem::path path = write("clip.wav", bytes);
  const Dims shape{1, 500};
  const std::vector<InputSpec> inputs{{"x", DType::float32, shape}};
  const auto dataset = data::open_dataset({.path = path, .workers = 0, .rate = 8000}, inputs);
  const auto stream = dataset->stream(3, {});
  int batches = 0;
  while (const auto batch = stream->next()) {
    require(batch->inputs[0].shape() == shape, "a window takes the model's shape");
    ++batches;
  }
  require(batches > 0, "a clip that is accepted holds a sample");
}

}  // namespace bitgauge::fuzz
