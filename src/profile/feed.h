#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "bitgauge/profile.h"
#include "data/dataset.h"
#include "published/source.h"

namespace bitgauge::profiling {

/// The batch size of a model none of whose inputs has a dynamic first axis.
std::optional<std::int64_t> fixed_batch(std::span<const InputSpec> inputs);

/// Endless batches of one size for one model: the user's data, round and round, or one random batch. It holds
/// no batch between `rest` and `next`.
class Feed {
 public:
  /// Throws for a batch size, shape or data that does not suit `inputs`.
  Feed(const ProfileOptions& options, const published::Source& model, std::span<const InputSpec> inputs,
       std::optional<std::int64_t> batch);

  std::int64_t batch() const { return batch_; }
  /// Null for random inputs.
  const data::Dataset* dataset() const { return is_made_up_ ? nullptr : dataset_.get(); }

  const data::Driver* driver() const { return dataset_ ? dataset_->driver() : nullptr; }

  /// Valid until the next call.
  std::span<const Tensor> next();
  void rest();

 private:
  data::Batch read();

  std::span<const InputSpec> inputs_;
  std::int64_t batch_ = 1;
  std::int64_t samples_;
  std::vector<Dims> random_shapes_;
  std::unique_ptr<data::Dataset> dataset_;
  bool is_made_up_ = false;
  std::unique_ptr<data::BatchStream> stream_;
  std::vector<Tensor> tensors_;
};

}  // namespace bitgauge::profiling
