#include <algorithm>
#include <limits>
#include <utility>

#include "data/size_limits.h"
#include "drivers/drivers.h"

namespace bitgauge::drivers {
namespace {

using data::Batch;
using data::BatchStream;
using data::Dataset;

/// The state starts afresh after so much, so that a long recording gives several samples and takes little
/// memory.
constexpr std::int64_t most_steps = 256;
constexpr std::size_t most_bytes = 64 * data::limits::mebibyte;
constexpr std::int64_t all = std::numeric_limits<std::int64_t>::max();

class Runs final : public BatchStream {
 public:
  Runs(std::unique_ptr<BatchStream> steps, std::span<const std::int64_t> lengths, Shard shard)
      : steps_(std::move(steps)), lengths_(lengths), shard_(shard) {}

  std::optional<Batch> next() override {
    for (; number_ < std::ssize(lengths_); ++number_) {
      const bool is_ours = number_ % shard_.count == shard_.index;
      Batch run{.samples = 1, .rows = 1, .indices = {number_}};
      for (std::int64_t step = 0; step < lengths_[number_]; ++step) {
        std::optional<Batch> batch = steps_->next();
        if (!batch) return std::nullopt;
        if (step == 0 && !batch->files.empty()) run.files = {batch->files.front()};
        if (is_ours) std::ranges::move(batch->inputs, std::back_inserter(run.inputs));
      }
      if (!is_ours) continue;
      ++number_;
      return run;
    }
    return std::nullopt;
  }

 private:
  std::unique_ptr<BatchStream> steps_;
  std::span<const std::int64_t> lengths_;
  Shard shard_;
  std::int64_t number_ = 0;
};

/// The rows of a file follow each other. So do the files of a folder, if each has only one.
class Gathered final : public Dataset {
 public:
  explicit Gathered(std::unique_ptr<Dataset> steps) : steps_(std::move(steps)), summary_(steps_->summary()) {
    const bool by_folder = summary_.available <= std::ssize(steps_->files());
    const auto stream = steps_->stream(all, {});
    std::filesystem::path current;
    std::size_t bytes = 0;
    while (const std::optional<Batch> batch = stream->next()) {
      const std::filesystem::path file = batch->files.empty() ? "" : batch->files.front();
      const std::filesystem::path place = by_folder ? file.parent_path() : file;
      if (std::exchange(current, place) != place || lengths_.empty() || lengths_.back() == most_steps ||
          bytes >= most_bytes) {
        lengths_.push_back(0);
        bytes = 0;
      }
      ++lengths_.back();
      for (const Tensor& tensor : batch->inputs) bytes += tensor.bytes().size();
    }
    summary_.available = std::ssize(lengths_);
  }

  const data::DatasetSummary& summary() const override { return summary_; }
  std::vector<std::filesystem::path> files() const override { return steps_->files(); }
  std::unique_ptr<BatchStream> stream(std::int64_t limit, Shard shard) const override {
    return std::make_unique<Runs>(steps_->stream(all, {}),
                                  std::span(lengths_).first(std::min(limit, summary_.available)), shard);
  }

 private:
  std::unique_ptr<Dataset> steps_;
  data::DatasetSummary summary_;
  /// In steps.
  std::vector<std::int64_t> lengths_;
};

}  // namespace

std::unique_ptr<Dataset> gather_steps(std::unique_ptr<Dataset> steps) {
  return std::make_unique<Gathered>(std::move(steps));
}

}  // namespace bitgauge::drivers
