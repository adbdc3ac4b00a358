// Error-compensated rounding: GPTQ (Frantar et al., 2022). Each weight's rounding error is passed on to the
// weights that are not rounded yet, as far as their inputs can stand in for its own.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "bitgauge/executor.h"
#include "formats/filters.h"
#include "formats/format.h"
#include "formats/matrix.h"

namespace bitgauge::formats {

/// The filters that one task rounds together, and the rows of one task's share of a product.
inline constexpr std::int64_t band = 128;
inline std::int64_t bands_in(std::int64_t count) { return (count + band - 1) / band; }

/// The sum of x·xᵀ over the inputs x of a filter.
struct SecondMoments {
  explicit SecondMoments(std::int64_t size) : size(size), upper(size * size) {}

  /// `inputs` are rows of `size` values.
  void add(std::span<const float> inputs, const Executor& executor);

  std::int64_t size;
  std::int64_t rows = 0;
  /// A square matrix, of which only the diagonal and what is above it mean anything.
  std::vector<float> upper;
};

/// For the filters that read one set of inputs. They come as the columns of a matrix, with a row for each
/// input. No result depends on the executor.
class Compensator {
 public:
  /// The moments may be singular, or hold nothing. Few rows make inputs seem more alike than they are. So the
  /// diagonal grows by `doubt` times itself for as many rows as inputs, and by less for more rows.
  Compensator(SecondMoments moments, const Executor& executor, double doubt = 0.1);

  /// Gets the values that the weights of one input should have, and leaves their rounded ones in their place.
  using RoundRow = std::function<void(std::int64_t input, std::span<float> values)>;

  void round(Matrix<const float> filters, const RoundRow& round_row) const;
  /// Adds `share` of the change that best makes up for errors e in the filters' outputs. `errors` is the sum
  /// of x·eᵀ over the same inputs as the moments.
  void correct(Matrix<float> filters, Matrix<const float> errors, float share) const;
  /// That of the filters' outputs, in no particular unit.
  double power(Matrix<const float> filters) const;
  /// What an error in the weight of each input costs, in no particular unit.
  std::span<const float> costs() const { return costs_; }

 private:
  Matrix<const float> shares() const { return {shares_.data(), std::ssize(order_), std::ssize(order_)}; }
  std::vector<float> in_order(Matrix<const float> filters) const;

  /// The inputs by rising power. Rounding begins with the last.
  std::vector<std::int64_t> order_;
  /// In that order, the moments are `unit_` · sharesᵀ · pivots · shares. The shares are upper triangular:
  /// [i][j] is how much of the error of input j input i takes over.
  std::vector<float> shares_;
  std::vector<float> pivots_;
  /// What the diagonal was given beyond the samples' own moments.
  std::vector<float> added_;
  float unit_ = 0;
  std::vector<float> costs_;
};

/// There is a compensator for each group of filters, and a scale for each filter.
Array<std::int8_t> round_compensated(const Floats& weight, const FilterLayout& layout,
                                     std::span<const float> scales, const Format& format,
                                     std::span<const Compensator> groups, const Executor& executor);

}  // namespace bitgauge::formats
