// With the moments factored as RᵀR, the error of a filter's output is |R·e|². R is upper triangular, so going
// from the last input to the first, each weight can cancel its own row of that. This gives GPTQ's integers
// from one factorisation and no inverse (Chee et al., 2023).
#include "formats/compensated.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parallel.h"
#include "kernels/products.h"

namespace bitgauge::formats {
namespace {

/// The inputs that are dealt with one by one, before a matrix product brings all others up to date.
constexpr std::int64_t panel = 32;
/// The rows, or the filters, of one task.
constexpr std::int64_t band = 96;
/// The share of the mean diagonal that is added to the diagonal.
constexpr double damping = 0.01;
/// Few rows make inputs seem more alike than they are. So the diagonal also grows by this share of itself for
/// as many rows as inputs, and by less for more rows.
constexpr double doubt = 0.1;

std::int64_t bands_in(std::int64_t count) { return (count + band - 1) / band; }

/// Adds `factor` times the moments of `rows` to the upper triangle of `sums`, from row and column `first` on.
void add_upper(std::span<float> sums, std::int64_t size, std::int64_t first, std::span<const float> rows,
               float factor, const Executor& executor) {
  parallel_for(executor, bands_in(size - first), [&](std::int64_t index) {
    const std::int64_t at = first + index * band;
    const kernels::Strided<const float> columns{&rows[at], size};
    kernels::add_products({&sums[at * size + at], size}, columns, columns,
                          {std::min(band, size - at), size - at, std::ssize(rows) / size}, factor);
  });
}

/// Turns the upper triangle into R. In exact arithmetic no pivot would be below `least`.
void factorise(std::span<float> matrix, std::int64_t size, float least, const Executor& executor) {
  for (std::int64_t begin = 0; begin < size; begin += panel) {
    const std::int64_t end = std::min(begin + panel, size);
    for (std::int64_t i = begin; i < end; ++i) {
      float* const row = &matrix[i * size];
      const float* const above = &matrix[begin * size + i];
      kernels::add_products({row + i, size}, {above, size}, {above, size}, {1, size - i, i - begin}, -1);
      const float pivot = std::sqrt(row[i] = std::max(row[i], least));
      for (std::int64_t j = i; j < size; ++j) row[j] /= pivot;
    }
    add_upper(matrix, size, end, matrix.subspan(begin * size, (end - begin) * size), -1, executor);
  }
}

/// `levels` is [inputs][filters], in steps of each filter's scale, and is rounded in place.
void round_band(std::span<float> levels, std::span<const float> shares, std::int64_t size, float limit) {
  const std::int64_t filters = std::ssize(levels) / size;
  std::vector<float> wanted(levels.begin(), levels.end());
  std::vector<float> errors(panel * filters);
  for (std::int64_t end = size; end > 0; end -= panel) {
    const std::int64_t begin = std::max<std::int64_t>(end - panel, 0);
    for (std::int64_t i = end - 1; i >= begin; --i) {
      float* const error = &errors[(i - begin) * filters];
      if (i + 1 < end) {
        kernels::add_products({&wanted[i * filters], filters}, {&shares[(i + 1) * size + i], size},
                              {error + filters, filters}, {1, filters, end - i - 1});
      }
      for (std::int64_t n = 0; n < filters; ++n) {
        float& level = levels[i * filters + n];
        const float target = wanted[i * filters + n];
        const float rounded = std::clamp(std::rint(std::isfinite(target) ? target : level), -limit, limit);
        error[n] = level - rounded;
        level = rounded;
      }
    }
    kernels::add_products({wanted.data(), filters}, {&shares[begin * size], size}, {errors.data(), filters},
                          {begin, filters, end - begin});
  }
}

}  // namespace

void SecondMoments::add(std::span<const float> inputs, const Executor& executor) {
  if (inputs.empty()) return;
  add_upper(upper, size, 0, inputs, 1, executor);
  rows += std::ssize(inputs) / size;
}

Compensator::Compensator(std::vector<SecondMoments> groups, const Executor& executor) {
  for (auto& [size, rows, upper] : groups) {
    auto& [order, shares] =
        groups_.emplace_back(std::vector<std::int64_t>(size), std::vector<float>(size * size));
    std::iota(order.begin(), order.end(), 0);
    const auto power = [&](std::int64_t input) { return upper[input * size + input]; };
    double mean = 0;
    for (const std::int64_t input : order) mean += double{power(input)} / static_cast<double>(size);
    if (!std::isnormal(static_cast<float>(mean))) continue;  // With no shares, it rounds to the nearest.

    std::ranges::stable_sort(order, {}, power);
    for (std::int64_t i = 0; i < size; ++i) {
      for (std::int64_t j = i; j < size; ++j) {
        const auto [row, column] = std::minmax(order[i], order[j]);
        shares[i * size + j] = upper[row * size + column] / static_cast<float>(mean);
      }
      shares[i * size + i] += static_cast<float>(damping + doubt * shares[i * size + i] * size / rows);
    }
    upper = std::vector<float>();
    factorise(shares, size, damping, executor);
    for (std::int64_t j = 0; j < size; ++j) {
      for (std::int64_t i = j + 1; i < size; ++i)
        shares[i * size + j] = shares[j * size + i] / shares[j * size + j];
    }
  }
}

Array<std::int8_t> Compensator::round(const Floats& weight, const FilterLayout& layout,
                                      std::span<const float> scales, const Format& format,
                                      const Executor& executor) const {
  Array<std::int8_t> integers{weight.shape, std::vector<std::int8_t>(weight.values.size())};
  const std::int64_t size = layout.size();
  const std::int64_t in_group = layout.filters / layout.groups;
  parallel_for(executor, layout.groups * bands_in(in_group), [&](std::int64_t task) {
    const auto& [order, shares] = groups_[task / bands_in(in_group)];
    const std::int64_t offset = task % bands_in(in_group) * band;
    const std::int64_t first = task / bands_in(in_group) * in_group + offset;
    const std::int64_t filters = std::min(band, in_group - offset);
    std::vector<std::int64_t> rank(size);
    for (std::int64_t i = 0; i < size; ++i) rank[order[i]] = i;

    std::vector<float> levels(size * filters);
    const auto each_value = [&](const auto& body) {
      for (std::int64_t n = 0; n < filters; ++n) {
        layout.for_each(first + n, [&](std::int64_t at, std::int64_t flat) {
          body(levels[rank[at] * filters + n], flat, scales[first + n]);
        });
      }
    };
    each_value([&](float& level, std::int64_t flat, float scale) { level = weight.values[flat] / scale; });
    round_band(levels, shares, size, static_cast<float>(format.limit()));
    each_value([&](float level, std::int64_t flat, float) {
      integers.values[flat] = static_cast<std::int8_t>(level);
    });
  });
  return integers;
}

}  // namespace bitgauge::formats
