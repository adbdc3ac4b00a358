#include "data/dataset.h"

#include "core/fail.h"
#include "data/arrays/array_dataset.h"
#include "data/images/image_dataset.h"
#include "data/listing.h"
#include "data/size_limits.h"

namespace bitgauge::data {
namespace {

/// The flag of the first image option that is set, or nothing.
const char* image_flag(const ImageOptions& image) {
  if (!image.size.empty()) return "--size";
  if (image.fit) return "--fit";
  if (image.pad) return "--pad";
  if (!image.mean.empty()) return "--mean";
  if (!image.std.empty()) return "--std";
  return image.bgr ? "--bgr" : nullptr;
}

}  // namespace

std::unique_ptr<Dataset> open_dataset(const DataOptions& options, std::span<const InputSpec> inputs) {
  if (options.samples && *options.samples < 1) {
    fail<ValueError>("--samples must be at least 1, but is {}", *options.samples);
  }
  if (options.batch && *options.batch < 1) {
    fail<ValueError>("--batch must be at least 1, but is {}", *options.batch);
  }
  if (options.workers && (*options.workers < 0 || *options.workers > limits::workers)) {
    fail<ValueError>("--workers must be from 0 to {}, but is {}", limits::workers, *options.workers);
  }
  if (inputs.empty()) fail<ValueError>("the model has no input to feed samples to");

  Listing listing = list_samples(options.path);
  if (listing.holds_images) return open_images(std::move(listing), options, inputs);
  if (const char* flag = image_flag(options.image)) {
    fail<ValueError>("{} is for images, but {} holds arrays, which go to the model as they are", flag,
                     quote(options.path.string()));
  }
  return open_arrays(std::move(listing), options, inputs);
}

}  // namespace bitgauge::data
