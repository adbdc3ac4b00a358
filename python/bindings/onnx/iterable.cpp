#include "onnx/iterable.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/fail.h"
#include "data/arrays/convert.h"
#include "data/batching.h"
#include "data/spool.h"
#include "pipeline/budget.h"
#include "pipeline/options.h"
#include "runtime/inputs.h"

namespace bitgauge::python {
namespace {

using data::Batch;

/// Samples past this are still calibrated on, but serve no later pass.
constexpr std::int64_t most_kept_bytes = std::int64_t{1} << 30;

std::int64_t rows_of(const Tensor& tensor) { return tensor.shape().empty() ? 1 : tensor.shape()[0]; }

/// A copy in the input's type. A lone sample gains a batch axis, whose length `cut` sees to.
Tensor adapt(const TensorView& given, const InputSpec& input, const std::string& source) {
  runtime::check_on_host(input, given);
  if (!input.is_text) data::check_convertible({.dtype = given.dtype}, input, source);
  const Dims declared = input.shape.value_or(given.shape);
  const Dims shape =
      given.rank() + 1 == declared.size() ? data::with_first_axis(1, given.shape) : given.shape;
  Dims trial = shape;
  if (!trial.empty() && !declared.empty()) trial[0] = declared[0];
  if (!runtime::fits(input, trial)) {
    fail<ValueError>("input {} needs shape {}, but {} has {}", quote(input.name), data::shape_text(declared),
                     source, to_string(given.shape));
  }
  Tensor tensor(input.dtype, shape);
  data::convert(runtime::contiguous_copy(given).bytes(), given.dtype, input, tensor.bytes().data(), source);
  return tensor;
}

/// `samples` rows of `batch` from row `first`, for a model that takes `fixed` rows or else any number.
Batch cut(const Batch& batch, std::int64_t first, std::int64_t samples, std::optional<std::int64_t> fixed) {
  Batch part{.samples = samples, .rows = fixed.value_or(samples)};
  for (const Tensor& tensor : batch.inputs) {
    if (tensor.shape().empty() || tensor.shape()[0] != batch.rows) {
      part.inputs.push_back(runtime::contiguous_copy(tensor.view()));
    } else {
      Tensor rows = runtime::take_rows(tensor, first, samples);
      part.inputs.push_back(part.rows == samples ? std::move(rows) : runtime::take_rows(rows, 0, part.rows));
    }
  }
  return part;
}

class FunctionStream final : public data::BatchStream {
 public:
  explicit FunctionStream(std::function<std::optional<Batch>()> next) : next_(std::move(next)) {}
  std::optional<Batch> next() override { return next_(); }

 private:
  std::function<std::optional<Batch>()> next_;
};

class Reader {
 public:
  Reader(nb::handle next_batch, std::span<const InputSpec> inputs, const QuantizeOptions& options)
      : next_batch_(next_batch),
        inputs_(inputs.begin(), inputs.end()),
        limit_(options.data.samples.value_or(std::numeric_limits<std::int64_t>::max())),
        to_keep_(options.verify) {
    const Dims shape = inputs.front().shape.value_or(Dims());
    if (!shape.empty() && shape[0] != InputSpec::dynamic) fixed_ = shape[0];
  }

  std::optional<Batch> next() {
    if (summary.available == limit_) return std::nullopt;
    while (row_ == held_.rows) {
      if (fetch()) continue;
      if (summary.available == 0)
        fail<ValueError>("the data gave no samples; an iterator can be used only once");
      return std::nullopt;
    }
    const std::int64_t samples =
        std::min({held_.rows - row_, fixed_.value_or(held_.rows), limit_ - summary.available});
    Batch batch = cut(held_, std::exchange(row_, row_ + samples), samples, fixed_);
    kept_all = kept_all && (summary.available < to_keep_ || kept_.bytes() < most_kept_bytes);
    if (kept_all) kept_.add(batch);
    summary.available += samples;
    return batch;
  }

  /// A later pass, over the batches that were kept.
  std::unique_ptr<data::BatchStream> replay(std::int64_t limit, Shard shard) {
    return std::make_unique<FunctionStream>([this, left = limit, shard, offset = std::int64_t{0},
                                             number = std::int64_t{0}]() mutable -> std::optional<Batch> {
      while (left > 0) {
        const std::optional<Batch> batch = kept_.read(offset);
        if (!batch) break;
        const std::int64_t samples = std::min(left, batch->samples);
        left -= samples;
        if (number++ % shard.count == shard.index) return cut(*batch, 0, samples, fixed_);
      }
      return std::nullopt;
    });
  }

  bool kept_all = true;
  /// `available` counts the samples so far.
  data::DatasetSummary summary{.kind = "arrays"};

 private:
  bool fetch() {
    const nb::gil_scoped_acquire gil;
    nb::list names;
    nb::list are_text;
    for (const InputSpec& input : inputs_) {
      names.append(nb::str(input.name.data(), input.name.size()));
      are_text.append(input.is_text);
    }
    const nb::object capsules = next_batch_(names, are_text);
    if (capsules.is_none()) return false;
    const std::string source = fmt::format("batch {} of the data", fetched_++);
    held_.inputs.clear();
    for (std::size_t index = 0; index < inputs_.size(); ++index)
      held_.inputs.push_back(adapt(view_of(nb::object(capsules[index])), inputs_[index], source));
    held_.rows = rows_of(held_.inputs.front());
    row_ = 0;
    return true;
  }

  nb::handle next_batch_;
  std::vector<InputSpec> inputs_;
  std::int64_t limit_;
  std::int64_t to_keep_;
  std::optional<std::int64_t> fixed_;
  std::int64_t fetched_ = 0;
  Batch held_;
  std::int64_t row_ = 0;
  data::Spool kept_;
};

class IterableDataset final : public data::Dataset {
 public:
  explicit IterableDataset(Reader reader) : reader_(std::move(reader)) {}

  const data::DatasetSummary& summary() const override { return reader_.summary; }
  std::vector<std::filesystem::path> files() const override { return {}; }
  std::unique_ptr<data::BatchStream> stream(std::int64_t limit, Shard shard) const override {
    if (reader_.summary.available == 0)
      return std::make_unique<FunctionStream>([this] { return reader_.next(); });
    return reader_.replay(limit, shard);
  }
  bool repeats() const override { return reader_.kept_all; }

 private:
  mutable Reader reader_;
};

}  // namespace

std::unique_ptr<data::Dataset> open_iterable(nb::handle next_batch, std::span<const InputSpec> inputs,
                                             const QuantizeOptions& options) {
  Reader reader(next_batch, inputs, options);
  if (!pipeline::calibrates(options)) {
    // No calibration will read the samples, so as many as later passes want are read now.
    const std::int64_t wanted =
        std::max(options.verify, pipeline::has_limit(options.budget) ? pipeline::most_judged_samples : 0);
    for (bool more = true; more && reader.summary.available < wanted;) more = reader.next().has_value();
  }
  return std::make_unique<IterableDataset>(std::move(reader));
}

}  // namespace bitgauge::python
