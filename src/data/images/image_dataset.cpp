#include "data/images/image_dataset.h"

#include <algorithm>

#include "core/fail.h"
#include "data/batching.h"
#include "data/images/preprocess.h"
#include "data/read_ahead.h"

namespace bitgauge::data {
namespace {

/// Workers take single images, which wait as bytes: a quarter of the memory of a float batch, and every
/// worker has something to do whatever the batch size.
class ImageStream final : public BatchStream {
 public:
  ImageStream(const Listing& listing, const Recipe& recipe, std::int64_t count, std::int64_t batch,
              Shard shard, int workers)
      : listing_(listing),
        recipe_(recipe),
        writer_(recipe),
        count_(count),
        batch_(batch),
        shard_(shard),
        images_(workers, std::min(batch, count) + 2 * workers, [this](std::int64_t i) { return load(i); }) {}

  std::optional<Batch> next() override {
    Batch batch{.samples = std::clamp<std::int64_t>(count_ - in_pass(done_), 0, batch_)};
    if (batch.samples == 0) return std::nullopt;
    batch.rows = recipe_.fixed_batch.value_or(batch.samples);
    Tensor& tensor = batch.inputs.emplace_back(recipe_.dtype, recipe_.batch_shape(batch.rows));
    for (std::int64_t row = 0; row < batch.samples; ++row, ++done_) {
      const std::optional<Image> image = images_.next();
      if (!image) return std::nullopt;
      writer_.write(*image, tensor, row);
      batch.indices.push_back(position(done_));
      batch.files.push_back(listing_.names[position(done_)]);
    }
    repeat_rows(tensor, batch.samples, batch.rows);
    return batch;
  }

 private:
  /// Where the shard's i-th image stands in the whole pass, and then in the folder.
  std::int64_t in_pass(std::int64_t i) const {
    return (i / batch_ * shard_.count + shard_.index) * batch_ + i % batch_;
  }
  std::int64_t position(std::int64_t i) const { return in_pass(i) * std::ssize(listing_.names) / count_; }

  std::optional<Image> load(std::int64_t i) const {
    if (in_pass(i) >= count_) return std::nullopt;
    return load_fitted(listing_.folder / listing_.names[position(i)], recipe_);
  }

  const Listing& listing_;
  const Recipe& recipe_;
  PixelWriter writer_;
  std::int64_t count_;
  std::int64_t batch_;
  Shard shard_;
  std::int64_t done_ = 0;
  ReadAhead<Image> images_;
};

class ImageDataset final : public Dataset {
 public:
  ImageDataset(Listing listing, const DataOptions& options, const InputSpec& input)
      : listing_(std::move(listing)),
        recipe_(options.image, input),
        batch_(recipe_.fixed_batch.value_or(std::min(options.batch.value_or(1), std::ssize(listing_.names)))),
        workers_(worker_count(options)),
        summary_{.kind = "images",
                 .available = std::ssize(listing_.names),
                 .skipped_files = listing_.skipped,
                 .preprocessing = recipe_.describe(),
                 .folder = listing_.folder} {
    if (recipe_.fixed_batch) check_batch_option(options, input, batch_);
    check_batch_bytes(input, recipe_.batch_shape(batch_), quote(options.path.string()));
  }

  const DatasetSummary& summary() const override { return summary_; }
  std::vector<std::filesystem::path> files() const override { return listing_.paths(); }
  std::unique_ptr<BatchStream> stream(std::int64_t limit, Shard shard) const override {
    const std::int64_t count = std::clamp<std::int64_t>(limit, 0, summary_.available);
    return std::make_unique<ImageStream>(listing_, recipe_, count, batch_, shard, workers_);
  }
  bool takes(std::int64_t limit, std::int64_t index) const override {
    const std::int64_t count = std::clamp<std::int64_t>(limit, 1, summary_.available);
    const std::int64_t place = (index * count + summary_.available - 1) / summary_.available;
    return place * summary_.available / count == index;
  }

 private:
  Listing listing_;
  Recipe recipe_;
  std::int64_t batch_;
  int workers_;
  DatasetSummary summary_;
};

}  // namespace

std::unique_ptr<Dataset> open_images(Listing listing, const DataOptions& options,
                                     std::span<const InputSpec> inputs) {
  if (inputs.size() != 1) {
    fail<ValueError>(
        "the images of {} can feed one input, but the model has {}; give a .npz file with an array for each",
        quote(options.path.string()), inputs.size());
  }
  return std::make_unique<ImageDataset>(std::move(listing), options, inputs.front());
}

}  // namespace bitgauge::data
