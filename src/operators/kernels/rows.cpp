// The kernels without weights that take their input row by row.
#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "core/parallel.h"
#include "operators/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/kernels/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "operators/kernels/maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::operators::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void average(const T* values, std::int64_t rows, std::int64_t channels, std::int64_t columns,
                        float* means) {
  // Sums in two levels keep the error of a large image small.
  constexpr std::int64_t short_sum = 64;
  std::fill_n(means, round_up(columns, group), 0.0F);
  const Vector share = all(1 / static_cast<float>(rows));
  for (std::int64_t first = 0; first < rows; first += short_sum) {
    const std::int64_t end = std::min(first + short_sum, rows);
    for (std::int64_t at = 0; at < columns; at += lanes) {
      Vector even = all(0);
      Vector odd = even;
      for (std::int64_t row = first; row < end; row += 2) {
        even = hn::Add(even, load(values + row * channels + at, columns - at));
        if (row + 1 < end) odd = hn::Add(odd, load(values + (row + 1) * channels + at, columns - at));
      }
      hn::Store(hn::MulAdd(hn::Add(even, odd), share, hn::Load(Tag(), means + at)), Tag(), means + at);
    }
  }
}

void average_columns(const TensorView& input, std::int64_t start, std::int64_t rows, std::int64_t columns,
                     float* means) {
  const std::int64_t channels = channels_of(input.shape);
  if (input.dtype == DType::uint8) {
    average(input.as<std::uint8_t>() + start, rows, channels, columns, means);
  } else {
    average(input.as<float>() + start, rows, channels, columns, means);
  }
}

/// The mean of `term(at)` over a row, whose lanes beyond the end must be zeros.
template <class Term>
HWY_INLINE float mean_of(std::int64_t count, const Term& term) {
  Vector even = all(0);
  Vector odd = even;
  for (std::int64_t at = 0; at < count; at += 2 * lanes) {
    even = hn::Add(even, term(at));
    if (at + lanes < count) odd = hn::Add(odd, term(at + lanes));
  }
  return hn::ReduceSum(Tag(), hn::Add(even, odd)) / static_cast<float>(count);
}

void normalise_row(const float* row, std::int64_t count, float epsilon, bool centres, float* result) {
  const Tag d;
  const Vector mean =
      all(centres ? mean_of(count, [&](std::int64_t at) HWY_ATTR { return load(row + at, count - at); }) : 0);
  const float power = mean_of(count, [&](std::int64_t at) HWY_ATTR {
    Vector x = hn::Sub(load(row + at, count - at), mean);
    if (count - at < lanes) x = hn::IfThenElseZero(hn::FirstN(d, count - at), x);
    hn::Store(x, d, result + at);
    return hn::Mul(x, x);
  });
  const Vector factor = all(1 / std::sqrt(power + epsilon));
  for (std::int64_t at = 0; at < count; at += lanes)
    hn::Store(hn::Mul(hn::Load(d, result + at), factor), d, result + at);
}

}  // namespace
}  // namespace bitgauge::operators::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge::operators {
namespace {

HWY_EXPORT(average_columns);
HWY_EXPORT(normalise_row);

/// Calls `body(stretch of rows)` for tasks that cover a tensor of this shape.
template <class Body>
void share_rows(const Dims& shape, std::int64_t operations_each, const Executor& executor, const Body& body) {
  const std::int64_t rows = element_count(shape) / channels_of(shape);
  const std::int64_t tasks =
      std::min(rows, tasks_for(element_count(shape) / group * operations_each, executor));
  parallel_for(executor, tasks, [&](std::int64_t task) { body(Stretch(rows, tasks, task)); });
}

class Elementwise final : public Kernel {
 public:
  Dims result_shape(std::span<const TensorView> inputs) const override { return inputs[0].shape; }

  void run(std::span<const TensorView>, const Dims& shape, const Sink& sink,
           const Executor& executor) const override {
    share_rows(shape, 4 * std::ssize(sink.chain.steps), executor, [&](const Stretch& rows) {
      sink.take({nullptr, 0, rows.begin, rows.size(), 0, channels_of(shape)});
    });
  }
};

class Average final : public Kernel {
 public:
  Dims result_shape(std::span<const TensorView> inputs) const override {
    Dims shape = inputs[0].shape;
    if (shape.size() < 3) fail("it needs at least 3 axes, but got {}", to_string(shape));
    for (int axis = 1; axis + 1 < shape.size(); ++axis) shape[axis] = 1;
    return shape;
  }

  void run(std::span<const TensorView> inputs, const Dims& shape, const Sink& sink,
           const Executor& executor) const override {
    const std::int64_t channels = channels_of(shape);
    const std::int64_t groups = parts_of(channels, group);
    const std::int64_t rows = inputs[0].size() / element_count(shape);
    const std::int64_t parts =
        std::min(groups, parts_of(tasks_for(inputs[0].size() / group * 2, executor), shape[0]));
    parallel_for(executor, shape[0] * parts, [&](std::int64_t task) {
      const std::int64_t sample = task / parts;
      const Stretch own(groups, parts, task % parts);
      const std::int64_t column = own.begin * group;
      const std::int64_t columns = std::min(own.end * group, channels) - column;
      auto* const means = reinterpret_cast<float*>(thread_scratch(own.size() * group_bytes));
      HWY_DYNAMIC_DISPATCH(average_columns)(inputs[0], sample * rows * channels + column, rows, columns,
                                            means);
      sink.take({means, 0, sample, 1, column, columns});
    });
  }
};

class Normalisation final : public Kernel {
 public:
  Normalisation(float epsilon, bool centres) : epsilon_(epsilon), centres_(centres) {}

  Dims result_shape(std::span<const TensorView> inputs) const override {
    if (inputs[0].dtype != DType::float32) fail("it needs float32, but got {}", name_of(inputs[0].dtype));
    return inputs[0].shape;
  }

  void run(std::span<const TensorView> inputs, const Dims& shape, const Sink& sink,
           const Executor& executor) const override {
    constexpr std::int64_t together = 12;
    const std::int64_t channels = channels_of(shape);
    const std::int64_t stride = round_up(channels, group);
    share_rows(shape, 16, executor, [&](const Stretch& rows) {
      auto* const tile = reinterpret_cast<float*>(thread_scratch(together * stride * sizeof(float)));
      for (std::int64_t first = rows.begin; first < rows.end; first += together) {
        const std::int64_t count = std::min(together, rows.end - first);
        for (std::int64_t row = 0; row < count; ++row) {
          HWY_DYNAMIC_DISPATCH(normalise_row)(inputs[0].as<float>() + (first + row) * channels, channels,
                                              epsilon_, centres_, tile + row * stride);
        }
        sink.take({tile, stride, first, count, 0, channels});
      }
    });
  }

 private:
  float epsilon_;
  bool centres_;
};

}  // namespace

std::unique_ptr<Kernel> make_elementwise() { return std::make_unique<Elementwise>(); }

std::unique_ptr<Kernel> make_average() { return std::make_unique<Average>(); }

std::unique_ptr<Kernel> make_normalisation(float epsilon, bool centres) {
  return std::make_unique<Normalisation>(epsilon, centres);
}

}  // namespace bitgauge::operators
#endif
