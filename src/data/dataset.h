// Samples on disk, as batches that fit a model's inputs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/data.h"
#include "bitgauge/tensor.h"
#include "core/input_spec.h"

namespace bitgauge::data {

/// The inputs for one run of a model.
struct Batch {
  /// In the order, types and shapes of the model's inputs.
  std::vector<Tensor> inputs;
  /// How many samples are real. A model with a fixed batch size gets its last batch filled up with repeats.
  std::int64_t samples = 0;
  /// How many samples the tensors hold, repeats included.
  std::int64_t rows = 0;
  /// The position of each real sample among all that the path holds.
  std::vector<std::int64_t> indices;
  /// The file that each real sample came from, relative to the folder.
  std::vector<std::string> files;
  /// Its place among the batches of the whole pass, once a `calibration::Pass` has handed it out.
  std::int64_t number = 0;
};

/// One pass over the samples, in a fixed order, read ahead in bounded memory.
class BatchStream {
 public:
  virtual ~BatchStream() = default;
  /// Nothing once the pass is over. Throws Error for a file that cannot be read.
  virtual std::optional<Batch> next() = 0;
};

struct DatasetSummary {
  /// "images", "arrays", "text" or "sound".
  std::string kind;
  /// How many samples the path holds.
  std::int64_t available = 0;
  /// Files in the folder that are not samples.
  std::int64_t skipped_files = 0;
  /// How files became inputs, in one line that names no folder. Empty for arrays.
  std::string preprocessing;
  /// The folder that `Batch::files` are relative to.
  std::filesystem::path folder;
  /// The most samples that a pass takes unless the user says how many.
  std::optional<std::int64_t> usual_limit;
  /// For sound, how many samples there are up to the end of each file.
  std::vector<std::int64_t> file_ends;
};

class Driver;

class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual const DatasetSummary& summary() const = 0;
  /// Every file that holds samples.
  virtual std::vector<std::filesystem::path> files() const = 0;
  /// A pass over min(limit, available) samples: arrays from the start, and the others spread evenly, so that
  /// a folder for each class is sampled fairly. The dataset must outlive the stream.
  virtual std::unique_ptr<BatchStream> stream(std::int64_t limit, Shard shard) const = 0;
  /// Whether a pass with this limit takes the sample that has `index` in `Batch::indices`.
  virtual bool takes(std::int64_t limit, std::int64_t index) const { return index < limit; }
  /// What takes a batch through the model, if that needs more than one run. The batches then fit its inputs.
  virtual const Driver* driver() const { return nullptr; }
};

/// What a reader has to know of the model.
struct Consumer {
  /// Those that the samples must fill.
  std::span<const InputSpec> inputs;
  /// The folder with its preprocessor_config.json, its tokenizer and the like. It may be empty, or hold none.
  std::filesystem::path configuration;
};

struct Listing;

/// Checks the listed samples against the model. `options.samples` is for the caller to pass to `stream`, and
/// `options.steps` are not looked at.
std::unique_ptr<Dataset> open_dataset(Listing listing, const DataOptions& options, const Consumer& model);

/// The same for the samples of `options.path`.
std::unique_ptr<Dataset> open_dataset(const DataOptions& options, std::span<const InputSpec> inputs);

}  // namespace bitgauge::data
