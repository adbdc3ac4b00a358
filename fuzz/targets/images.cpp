// An image file. The decoders, but for BMP, are libraries; orientation, cropping and resizing are ours.
#include <vector>

#include "data/dataset.h"
#include "target.h"

namespace bitgauge::fuzz {

void run(std::string_view bytes) {
  const std::filesystem::path path = write("image.jpg", bytes);
  // The length chooses the preprocessing, so that an input stays an ordinary file and is decoded once.
  const auto fit = static_cast<Fit>(bytes.size() % 3);
  const Dims shape{1, bytes.size() % 2 == 0 ? 3 : 1, 7, 19};
  const std::vector<InputSpec> inputs{{"x", DType::uint8, shape}};
  const auto dataset = data::open_dataset({.path = path, .workers = 0, .image = {.fit = fit}}, inputs);
  const auto batch = dataset->stream(1, {})->next();
  require(batch && batch->inputs[0].view().shape == shape, "an image takes the model's shape");
}

}  // namespace bitgauge::fuzz
