#include "onnx/iterable.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/fail.h"
#include "data/arrays/convert.h"
#include "data/batching.h"
#include "data/spool.h"
#include "pipeline/bar.h"
#include "pipeline/options.h"
#include "runtime/inputs.h"

namespace bitgauge::python {
namespace {

using data::Batch;

/// With nothing to calibrate, the iterable may have no end. The check can do with so many samples.
constexpr std::int64_t most_checked_samples = 256;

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

/// Reads the whole iterable into a temporary file, and is then like the dataset of a file.
class IterableDataset final : public data::Dataset {
 public:
  IterableDataset(nb::handle next_batch, std::span<const InputSpec> inputs, std::int64_t limit,
                  std::int64_t enough) {
    const Dims shape = inputs.front().shape.value_or(Dims());
    if (!shape.empty() && shape[0] != InputSpec::dynamic) fixed_ = shape[0];
    std::int64_t& count = summary_.available;
    for (std::int64_t number = 0; count < std::min(limit, enough); ++number) {
      const std::optional<Batch> given = fetch(next_batch, inputs, number);
      if (!given && count == 0)
        fail<ValueError>("the data gave no samples; an iterator can be used only once");
      if (!given) break;
      for (std::int64_t row = 0; row < given->rows && count < limit;) {
        const std::int64_t samples =
            std::min({given->rows - row, fixed_.value_or(given->rows), limit - count});
        kept_.add(cut(*given, row, samples, fixed_));
        row += samples;
        count += samples;
      }
    }
  }

  const data::DatasetSummary& summary() const override { return summary_; }
  std::vector<std::filesystem::path> files() const override { return {}; }
  std::unique_ptr<data::BatchStream> stream(std::int64_t limit, Shard shard) const override {
    return std::make_unique<FunctionStream>([this, limit, shard, done = std::int64_t{0},
                                             offset = std::int64_t{0},
                                             number = std::int64_t{0}]() mutable -> std::optional<Batch> {
      while (done < limit) {
        const std::optional<Batch> whole = kept_.read(offset);
        if (!whole) break;
        const std::int64_t first = std::exchange(done, std::min(limit, done + whole->samples));
        if (number++ % shard.count != shard.index) continue;
        Batch batch = cut(*whole, 0, done - first, fixed_);
        for (std::int64_t index = first; index < done; ++index) batch.indices.push_back(index);
        return batch;
      }
      return std::nullopt;
    });
  }

 private:
  static std::optional<Batch> fetch(nb::handle next_batch, std::span<const InputSpec> inputs,
                                    std::int64_t number) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    nb::list names;
    nb::list are_text;
    for (const InputSpec& input : inputs) {
      names.append(nb::str(input.name.data(), input.name.size()));
      are_text.append(input.is_text);
    }
    const nb::object capsules = next_batch(names, are_text);
    if (capsules.is_none()) return std::nullopt;
    const std::string source = fmt::format("batch {} of the data", number);
    Batch batch;
    for (std::size_t index = 0; index < inputs.size(); ++index)
      batch.inputs.push_back(adapt(view_of(nb::object(capsules[index])), inputs[index], source));
    batch.rows = rows_of(batch.inputs.front());
    return batch;
  }

  data::DatasetSummary summary_{.kind = "arrays"};
  std::optional<std::int64_t> fixed_;
  mutable data::Spool kept_;
};

}  // namespace

std::unique_ptr<data::Dataset> open_iterable(nb::handle next_batch, std::span<const InputSpec> inputs,
                                             const QuantizeOptions& options) {
  constexpr std::int64_t all = std::numeric_limits<std::int64_t>::max();
  const std::int64_t to_check =
      std::max(options.verify, pipeline::has_limit(options.budget) ? most_checked_samples : 0);
  return std::make_unique<IterableDataset>(next_batch, inputs, options.data.samples.value_or(all),
                                           pipeline::calibrates(options, true) ? all : to_check);
}

}  // namespace bitgauge::python
