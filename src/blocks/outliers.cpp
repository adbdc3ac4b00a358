#include "blocks/outliers.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace bitgauge::blocks {
namespace {

/// Beside an input that is so many times a usual one, the others keep about two bits. With 32, a third of
/// SmolLM2-135M's attentions would have one, and decode more slowly for 5% less divergence.
constexpr float outlying_input = 80;
/// A channel with a large gain is mostly large before the normalisation too.
constexpr float outlying_gain = 4;
/// Each takes a float for every filter.
constexpr std::size_t most_outliers = 8;
constexpr std::int64_t rows_skipped = 15;

/// The upper quartile of the magnitudes. The median of a sparse row is 0.
float usual_of(std::span<const float> values) {
  std::vector<float> sizes(values.size());
  std::ranges::transform(values, sizes.begin(),
                         [](float value) { return std::isnan(value) ? 0 : std::abs(value); });
  const auto quartile = sizes.begin() + std::ssize(sizes) * 3 / 4;
  std::ranges::nth_element(sizes, quartile);
  return *quartile;
}

std::vector<std::int64_t> largest_above(std::span<const float> values, float limit) {
  std::vector<std::int64_t> found;
  for (std::int64_t at = 0; at < std::ssize(values); ++at) {
    if (std::abs(values[at]) > limit) found.push_back(at);
  }
  std::ranges::stable_sort(found, std::greater(), [&](std::int64_t at) { return std::abs(values[at]); });
  found.resize(std::min(found.size(), most_outliers));
  std::ranges::sort(found);
  return found;
}

}  // namespace

void OutlierCounts::add(formats::Matrix<const float> rows) {
  for (std::int64_t row = 0; row < rows.rows; row += 1 + rows_skipped, ++rows_) {
    const std::span values(rows[row], rows.columns);
    const float limit = outlying_input * usual_of(values);
    for (std::size_t at = 0; limit > 0 && at < values.size(); ++at)
      counts_[at] += std::abs(values[at]) > limit ? 1 : 0;
  }
}

// A few tokens with huge values, such as a text's first, lose little.
std::vector<std::int64_t> OutlierCounts::outliers() const {
  return largest_above(counts_, static_cast<float>(rows_) / 2);
}

std::vector<std::int64_t> guess_outliers(const ir::Weight& layer) {
  const ir::Node* norm = layer.use.node->parent(0);
  while (norm != nullptr && norm->is_any({"Reshape", "Slice"})) norm = norm->parent(0);
  const ir::Value* scores = layer.use.node->output();
  if (const ir::Node* cast = scores->sole_reader(); cast != nullptr && cast->is("Cast"))
    scores = cast->output();
  if (!scores->is_output || norm == nullptr || !norm->op_type.ends_with("Normalization")) return {};
  const ir::Constant* const gains = norm->float32(norm->op_type.starts_with("Skip") ? 2 : 1);
  if (gains == nullptr || gains->shape != Dims{layer.layout.size()}) return {};
  const std::vector<float> values = gains->floats().values;
  return largest_above(values, outlying_gain * usual_of(values));
}

}  // namespace bitgauge::blocks
