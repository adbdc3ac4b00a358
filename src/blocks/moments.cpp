#include "blocks/moments.h"

#include <algorithm>
#include <random>

#include "core/parallel.h"
#include "ir/operators.h"
#include "runtime/inputs.h"
#include "search/filter_inputs.h"

namespace bitgauge::blocks {
namespace {

using formats::Matrix;
using formats::Turned;

/// Of one layer, from all runs. More change the result no further.
constexpr std::int64_t most_rows = 1 << 16;
/// Rows are added once there are so many, since each addition passes over the whole matrix.
constexpr std::int64_t rows_at_once = 1024;
constexpr std::int64_t runs_at_once = 4;

data::Padding padding_of(const Run& run, const std::optional<data::Mask>& mask) {
  for (const auto& [value, pair] : run) {
    if (mask && value->name == mask->input) return {mask, {&mask->input, 1}, {(*pair.exact)().get(), 1}};
  }
  return {};
}

/// The rows of one run, or of several.
struct Rows {
  std::vector<float> inputs;
  /// What the inputs lack, or what the outputs would.
  std::vector<float> lacks;
  std::int64_t multiplied = 0;
};

class Gatherer {
 public:
  Gatherer(const ir::Weight& weight, const ir::Value* residual, const std::optional<data::Mask>& mask,
           bool has_drift, std::int64_t rows_of_each)
      : weight_(weight),
        residual_(residual),
        mask_(mask),
        has_drift_(has_drift),
        rows_of_each_(rows_of_each) {
    if (residual != nullptr && has_drift) filters_ = weight.constant().floats().values;
  }

  Rows draw(const Run& run, std::int64_t seed) const {
    const data::Padding padding = padding_of(run, mask_);
    const Pair& input = run.at(weight_.use.node->input(0));
    Rows rows;
    // Every call takes the same places.
    const auto take = [&](const Shelf::Item& item) {
      const auto tensor = (*item)();
      std::mt19937 engine(seed);
      std::vector<float> values;
      search::draw_filter_inputs(weight_, tensor->view(), padding, rows_of_each_, engine, {&values, 1});
      rows.multiplied = element_count(tensor->shape()) / weight_.layout.span;
      return values;
    };
    rows.inputs = take(input.rounded);
    if (has_drift_) {
      rows.lacks = take(input.exact);
      std::ranges::transform(rows.lacks, rows.inputs, rows.lacks.begin(), std::minus());
      if (residual_ != nullptr) rows.lacks = lacks_of_outputs(rows, run, padding, seed);
    }
    return rows;
  }

 private:
  std::vector<float> lacks_of_outputs(const Rows& rows, const Run& run, const data::Padding& padding,
                                      std::int64_t seed) const {
    const formats::FilterLayout& layout = weight_.layout;
    const std::int64_t count = std::ssize(rows.inputs) / layout.size();
    std::vector<float> lacks(count * layout.filters);
    const bool by_rows = layout.columns == 1;
    add_product(
        {lacks.data(), count, layout.filters}, {rows.lacks.data(), count, layout.size()},
        {filters_.data(), by_rows ? layout.filters : layout.size(), by_rows ? layout.size() : layout.filters},
        by_rows ? Turned::right : Turned::neither);
    const Pair& stream = run.at(residual_);
    for (const auto& [item, sign] : {std::pair{stream.exact, 1.0F}, {stream.rounded, -1.0F}}) {
      const auto tensor = (*item)();
      const Dims& shape = tensor->shape();
      if (tensor->dtype() != DType::float32 || element_count(shape) != rows.multiplied * layout.filters ||
          shape.empty() || shape[shape.size() - 1] != layout.filters)
        break;
      std::mt19937 engine(seed);
      std::vector<float> values;
      search::draw_rows(tensor->view(), padding, rows_of_each_, engine, values);
      for (std::size_t at = 0; values.size() == lacks.size() && at < lacks.size(); ++at)
        lacks[at] += sign * values[at];
    }
    return lacks;
  }

  const ir::Weight& weight_;
  const ir::Value* residual_;
  const std::optional<data::Mask>& mask_;
  bool has_drift_;
  std::int64_t rows_of_each_;
  std::vector<float> filters_;
};

void add(Moments& moments, const Rows& rows, const Executor& executor) {
  const std::int64_t size = moments.inputs.size;
  const Matrix inputs(rows.inputs.data(), std::ssize(rows.inputs) / size, size);
  moments.inputs.add(rows.inputs, executor);
  moments.outlying.add(inputs);
  if (!moments.drift) return;
  const Matrix sums(moments.drift->sums.data(), size, std::ssize(moments.drift->sums) / size);
  const std::int64_t parts = formats::bands_in(size) + formats::bands_in(size) % 2;
  parallel_parts(executor, size, parts, [&](std::int64_t, std::int64_t begin, std::int64_t end) {
    add_product(sums.rows_in(begin, end), inputs.columns_in(begin, end),
                {rows.lacks.data(), inputs.rows, sums.columns}, Turned::left);
  });
}

}  // namespace

void Moments::leave_out(std::span<const std::int64_t> outliers) {
  const Matrix upper(inputs.upper.data(), inputs.size, inputs.size);
  for (const std::int64_t input : outliers) {
    for (std::int64_t other = 0; other < inputs.size; ++other) upper[input][other] = upper[other][input] = 0;
    if (!drift) continue;
    const std::int64_t columns = std::ssize(drift->sums) / inputs.size;
    std::fill_n(drift->sums.begin() + input * columns, columns, 0);
  }
}

const ir::Value* residual_of(const ir::Node& layer) {
  if (!layer.is_any({"Gemm", "MatMul"})) return nullptr;
  const ir::Value* value = layer.output();
  while (const ir::Node* reader = value->sole_reader()) {
    const bool is_skip = reader->domain == ir::microsoft_domain && reader->op_type.starts_with("Skip");
    if (!is_skip && !reader->is_any({"Add", "Reshape"})) break;
    const ir::Value* other = reader->input(reader->input(0) == value ? 1 : 0);
    if (!reader->is("Reshape") && !other->constant)
      return other->producer == nullptr || other->producer->position < layer.position ? other : nullptr;
    value = reader->output();
  }
  return nullptr;
}

Moments gather_moments(const ir::Weight& weight, const ir::Value* residual,
                       const std::optional<data::Mask>& mask, bool wants_drift, std::span<Run* const> runs,
                       const Executor& executor) {
  const formats::FilterLayout& layout = weight.layout;
  Moments moments{formats::SecondMoments(layout.size()), OutlierCounts(layout.size())};
  const auto has_parted = [&](const Run* run) {
    const Pair& input = run->at(weight.use.node->input(0));
    return input.exact != input.rounded;
  };
  if (wants_drift && std::ranges::any_of(runs, has_parted))
    moments.drift = {
        residual != nullptr,
        std::vector<float>(layout.size() * (residual != nullptr ? layout.filters : layout.size()))};
  const Gatherer gatherer(weight, residual, mask, moments.drift.has_value(),
                          std::max<std::int64_t>(most_rows / std::ssize(runs), 1));

  Rows waiting;
  const std::int64_t together = std::max<std::int64_t>(runs_at_once, executor.concurrency());
  for (std::int64_t first = 0; first < std::ssize(runs); first += together) {
    std::vector<Rows> drawn(std::min(together, std::ssize(runs) - first));
    parallel_for(executor, std::ssize(drawn), [&](std::int64_t index) {
      drawn[index] = gatherer.draw(*runs[first + index], first + index);
    });
    for (const Rows& rows : drawn) {
      moments.rows += rows.multiplied;
      waiting.inputs.insert(waiting.inputs.end(), rows.inputs.begin(), rows.inputs.end());
      waiting.lacks.insert(waiting.lacks.end(), rows.lacks.begin(), rows.lacks.end());
      if (std::ssize(waiting.inputs) < rows_at_once * layout.size()) continue;
      add(moments, waiting, executor);
      waiting.inputs.clear();
      waiting.lacks.clear();
    }
  }
  add(moments, waiting, executor);
  return moments;
}

}  // namespace bitgauge::blocks
