#include "data/arrays/array_dataset.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "data/arrays/array_file.h"
#include "data/arrays/test_data_set.h"
#include "data/batching.h"
#include "data/read_ahead.h"

namespace bitgauge::data {
namespace {

/// What opens as one ArrayFile.
struct Entry {
  /// Within the listing's folder: the file, or the folder of a test data set.
  std::string name;
  std::vector<std::filesystem::path> paths;
};

std::vector<Entry> entries_of(const Listing& listing) {
  std::vector<Entry> entries;
  std::map<std::string, std::size_t> sets;
  for (const std::string& name : listing.names) {
    if (!is_test_input(name)) {
      entries.push_back({name, {listing.folder / name}});
      continue;
    }
    const std::string folder = std::filesystem::path(name).parent_path().generic_string();
    const auto [set, is_new] = sets.try_emplace(folder, entries.size());
    if (is_new) entries.push_back({folder.empty() ? name : folder});
    entries[set->second].paths.push_back(listing.folder / name);
  }
  return entries;
}

class ArrayDataset final : public Dataset {
 public:
  ArrayDataset(Listing listing, DataOptions options, std::span<const InputSpec> inputs)
      : listing_(std::move(listing)),
        entries_(entries_of(listing_)),
        options_(std::move(options)),
        inputs_(inputs.begin(), inputs.end()),
        text_widths_(inputs.size()),
        summary_{.kind = "arrays", .skipped_files = listing_.skipped, .folder = listing_.folder} {
    std::int64_t runs = 0;
    bool all_fit_one_run = true;
    for (const Entry& entry : entries_) {
      const ArrayFile file(entry.paths, inputs_, options_);
      check_bytes(file, file.fixed_batch.value_or(std::min(batch_size(file), file.samples)));
      summary_.available += file.samples;
      runs += file.fits_one_run ? 1 : file.samples;
      holds_runs_ |= file.is_one_run;
      all_fit_one_run &= file.fits_one_run;
      for (std::size_t i = 0; i < inputs_.size(); ++i) {
        text_widths_[i] = std::max(text_widths_[i], file.arrays[i].text_width().value_or(0));
      }
    }
    if (holds_runs_) summary_.available = runs;
    holds_only_runs_ = holds_runs_ && all_fit_one_run;
  }

  const DatasetSummary& summary() const override { return summary_; }
  std::vector<std::filesystem::path> files() const override { return listing_.paths(); }
  std::unique_ptr<BatchStream> stream(std::int64_t limit, Shard shard) const override;

  const std::vector<InputSpec>& inputs() const { return inputs_; }
  const std::string& name(std::size_t index) const { return entries_.at(index).name; }
  /// Whether each file is one sample and one batch.
  bool holds_only_runs() const { return holds_only_runs_; }

  ArrayFile open(std::size_t index) const {
    ArrayFile file(entries_.at(index).paths, inputs_, options_);
    if (holds_runs_ && file.fits_one_run) file.take_as_one_run();
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (file.arrays[i].text_width() > text_widths_[i])
        fail("{} changed while it was read", file.arrays[i].name());
      file.arrays[i].widen_text(text_widths_[i]);
    }
    return file;
  }

  std::int64_t batch_size(const ArrayFile& file) const {
    return file.fixed_batch.value_or(options_.batch.value_or(listing_.is_folder ? file.samples : 1));
  }

  void check_bytes(const ArrayFile& file, std::int64_t rows) const {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      check_batch_bytes(inputs_[i], file.tensor_shape(i, rows), file.arrays[i].name());
    }
  }

 private:
  Listing listing_;
  std::vector<Entry> entries_;
  DataOptions options_;
  std::vector<InputSpec> inputs_;
  /// For each input, the widest strings of any file. All are padded to that, so that files can share a batch.
  std::vector<std::int64_t> text_widths_;
  /// Some file can only be one run. So are the others then, even one whose first axes happen to agree.
  bool holds_runs_ = false;
  bool holds_only_runs_ = false;
  DatasetSummary summary_;
};

/// Cuts files into batches, with one file open at a time. A batch goes on into the next file where the model
/// or --batch asks for more samples than are left, and the shapes agree.
class Batcher {
 public:
  Batcher(const ArrayDataset& dataset, std::int64_t count)
      : dataset_(dataset), count_(count), file_(dataset.open(0)) {}

  std::optional<Batch> next() {
    if (done_ == count_) return std::nullopt;
    if (row_ == file_.samples) open_next();
    const std::vector<Feed> feeds = file_.feeds;
    const std::optional<std::int64_t> fixed = file_.fixed_batch;
    const std::int64_t wanted = std::min(dataset_.batch_size(file_), count_ - done_);

    Batch batch{.rows = fixed.value_or(wanted)};
    dataset_.check_bytes(file_, batch.rows);
    for (std::size_t i = 0; i < feeds.size(); ++i) {
      batch.inputs.emplace_back(dataset_.inputs()[i].dtype, file_.tensor_shape(i, batch.rows));
    }
    append(batch, wanted);
    const bool can_join = std::ranges::count(feeds, Feed::Kind::shared, &Feed::kind) == 0;
    while (can_join && batch.samples < wanted) {
      open_next();
      if (file_.feeds != feeds) break;
      append(batch, wanted);
    }

    for (std::size_t i = 0; i < feeds.size() && batch.samples < batch.rows; ++i) {
      if (feeds[i].kind != Feed::Kind::batched) continue;
      if (fixed) {
        repeat_rows(batch.inputs[i], batch.samples, batch.rows);
      } else {
        shrink(batch.inputs[i], batch.samples);
      }
    }
    batch.rows = fixed.value_or(batch.samples);
    return batch;
  }

  /// Passes over a batch. False at the end.
  bool skip() {
    if (!dataset_.holds_only_runs() || done_ == count_) return next().has_value();
    // As if the file had been read to its end.
    file_index_ = done_++;
    row_ = file_.samples;
    return true;
  }

 private:
  void open_next() {
    file_ = dataset_.open(++file_index_);
    row_ = 0;
  }

  /// Adds samples from the open file, until it ends or the batch holds `wanted`.
  void append(Batch& batch, std::int64_t wanted) {
    const std::int64_t count = std::min(wanted - batch.samples, file_.samples - row_);
    for (std::size_t i = 0; i < batch.inputs.size(); ++i) {
      const std::int64_t elements = element_count(file_.feeds[i].sample_shape);
      std::byte* const to =
          batch.inputs[i].bytes().data() + batch.samples * elements * file_.arrays[i].converted_bytes();
      if (file_.feeds[i].kind == Feed::Kind::shared) {
        file_.arrays[i].read(0, elements, to);
      } else {
        file_.arrays[i].read(row_ * elements, count * elements, to);
      }
    }
    for (std::int64_t i = 0; i < count; ++i) {
      batch.indices.push_back(done_++);
      batch.files.push_back(dataset_.name(file_index_));
    }
    batch.samples += count;
    row_ += count;
  }

  static void shrink(Tensor& tensor, std::int64_t rows) {
    Tensor smaller(tensor.dtype(), with_first_axis(rows, without_axis(tensor.shape(), 0)));
    std::ranges::copy(tensor.bytes().first(smaller.bytes().size()), smaller.bytes().begin());
    tensor = std::move(smaller);
  }

  const ArrayDataset& dataset_;
  std::int64_t count_;
  std::int64_t done_ = 0;
  std::size_t file_index_ = 0;
  ArrayFile file_;
  std::int64_t row_ = 0;
};

/// A compressed array can only be read in order, so there is one worker at most, and a shard reads the
/// batches of the others too, unless each is a file of its own.
class ArrayStream final : public BatchStream {
 public:
  ArrayStream(const ArrayDataset& dataset, std::int64_t count, Shard shard, int workers)
      : batcher_(dataset, count),
        shard_(shard),
        batches_(std::min(workers, 1), 2, [this](std::int64_t) { return next_of_shard(); }) {}

  std::optional<Batch> next() override { return batches_.next(); }

 private:
  std::optional<Batch> next_of_shard() {
    while (made_++ % shard_.count != shard_.index) {
      if (!batcher_.skip()) return std::nullopt;
    }
    return batcher_.next();
  }

  Batcher batcher_;
  Shard shard_;
  std::int64_t made_ = 0;
  ReadAhead<Batch> batches_;
};

std::unique_ptr<BatchStream> ArrayDataset::stream(std::int64_t limit, Shard shard) const {
  return std::make_unique<ArrayStream>(*this, std::clamp<std::int64_t>(limit, 0, summary_.available), shard,
                                       worker_count(options_));
}

}  // namespace

std::unique_ptr<Dataset> open_arrays(Listing listing, const DataOptions& options,
                                     std::span<const InputSpec> inputs) {
  return std::make_unique<ArrayDataset>(std::move(listing), options, inputs);
}

std::vector<std::string> array_names(const Listing& listing) {
  return array_names(entries_of(listing).front().paths);
}

}  // namespace bitgauge::data
