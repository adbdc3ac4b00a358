// Each task packs one head's keys and values, and takes its queries a panel's height at a time. So the scores
// stay in the cache, and no tensor is transposed.
#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/parallel.h"
#include "operators/kernels/kernels.h"
#include "operators/kernels/panel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/kernels/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "operators/kernels/maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::operators::HWY_NAMESPACE {
namespace {

HWY_INLINE void transpose(Vector (&rows)[lanes]) {
  HWY_UNROLL(4)
  for (int done = 1; done < lanes; done *= 2) {
    Vector mixed[lanes];
    HWY_UNROLL(8)
    for (int row = 0; row < lanes / 2; ++row) {
      mixed[2 * row] = hn::InterleaveWholeLower(Tag(), rows[row], rows[row + lanes / 2]);
      mixed[2 * row + 1] = hn::InterleaveWholeUpper(Tag(), rows[row], rows[row + lanes / 2]);
    }
    HWY_UNROLL(16)
    for (int row = 0; row < lanes; ++row) rows[row] = mixed[row];
  }
}

/// As the weights of a product with a column for each token. Each group has `size` steps, rounded up.
void pack_keys(const float* keys, std::int64_t stride, std::int64_t tokens, std::int64_t size, float scale,
               float* packed) {
  const std::int64_t steps = round_up(size, group);
  for (std::int64_t token = 0; token < round_up(tokens, group); token += lanes) {
    for (std::int64_t at = 0; at < size; at += lanes) {
      Vector rows[lanes];
      HWY_UNROLL(16)
      for (int row = 0; row < lanes; ++row)
        rows[row] = token + row < tokens ? load(keys + (token + row) * stride + at, size - at) : all(0);
      transpose(rows);
      float* const to = packed + (token / group * steps + at) * group + token % group;
      HWY_UNROLL(16)
      for (int row = 0; row < lanes; ++row)
        hn::Store(hn::Mul(rows[row], all(scale)), Tag(), to + row * group);
    }
  }
}

/// As the weights of a product with a step for each token.
void pack_values(const float* values, std::int64_t stride, std::int64_t tokens, std::int64_t size,
                 float* packed) {
  for (std::int64_t token = 0; token < tokens; ++token) {
    for (std::int64_t at = 0; at < round_up(size, group); at += lanes) {
      hn::Store(at < size ? load(values + token * stride + at, size - at) : all(0), Tag(),
                packed + (at / group * tokens + token) * group + at % group);
    }
  }
}

/// Turns scores into weights whose largest is 1, and returns their sum. `bias` may be null.
float weigh(float* scores, const float* bias, std::int64_t count) {
  const Tag d;
  const Vector hidden = hn::Neg(hn::Inf(d));
  Vector highest = hidden;
  for (std::int64_t at = 0; at < count; at += lanes) {
    Vector x = hn::Load(d, scores + at);
    if (bias != nullptr) x = hn::Add(x, load(bias + at, count - at));
    if (count - at < lanes) x = hn::IfThenElse(hn::FirstN(d, count - at), x, hidden);
    hn::Store(x, d, scores + at);
    highest = hn::Max(highest, x);
  }
  highest = hn::MaxOfLanes(d, highest);
  // A smaller weight adds nothing to a float, and its products could be subnormal and slow.
  const Vector least = all(-60);
  Vector sum = all(0);
  for (std::int64_t at = 0; at < count; at += lanes) {
    const Vector x = hn::Mul(hn::Sub(hn::Load(d, scores + at), highest), all(std::numbers::log2e_v<float>));
    const Vector weight = hn::IfThenZeroElse(hn::Lt(x, least), power_of_two(x, all(0)));
    hn::Store(weight, d, scores + at);
    sum = hn::Add(sum, weight);
  }
  return hn::ReduceSum(d, sum);
}

void divide(float* row, std::int64_t count, float divisor) {
  const Vector factor = all(1 / divisor);
  for (std::int64_t at = 0; at < count; at += lanes)
    hn::Store(hn::Mul(hn::Load(Tag(), row + at), factor), Tag(), row + at);
}

}  // namespace
}  // namespace bitgauge::operators::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge::operators {
namespace {

HWY_EXPORT(pack_keys);
HWY_EXPORT(pack_values);
HWY_EXPORT(weigh);
HWY_EXPORT(divide);

/// `results` = `count` rows of `steps` floats, `stride` apart, times packed weights.
void multiply_rows(const float* first, std::int64_t stride, std::int64_t count, std::int64_t steps,
                   const float* packed, std::int64_t packed_steps, std::int64_t columns, float* results) {
  std::array<const std::byte*, panel_rows> rows;
  for (std::int64_t row = 0; row < count; ++row)
    rows[row] = reinterpret_cast<const std::byte*>(first + row * stride);
  const Run run{0, steps};
  const std::int64_t panels = parts_of(columns, panel_columns);
  for (std::int64_t index = 0; index < panels; ++index) {
    const Stretch panel(columns / group, panels, index);
    multiply({.dot = Dot::floats,
              .rows = std::span(rows).first(count),
              .runs = {&run, 1},
              .weights = reinterpret_cast<const std::byte*>(packed + panel.begin * packed_steps * group),
              .group_stride = packed_steps * group_bytes,
              .columns = panel.size() * group,
              .sums = results + panel.begin * group,
              .sums_stride = columns});
  }
}

class Attention final : public Kernel {
 public:
  Attention(std::int64_t heads, float scale) : heads_(heads), scale_(scale) {}

  Dims result_shape(std::span<const TensorView> inputs) const override {
    const Dims& queries = inputs[0].shape;
    const Dims& keys = inputs[1].shape;
    if (std::ranges::count(inputs, DType::float32, &TensorView::dtype) != std::ssize(inputs))
      fail("it needs float32");
    if (queries.size() != 3 || keys != Dims{queries[0], keys[1], queries[2]} || inputs[2].shape != keys ||
        queries[2] % heads_ != 0) {
      fail("queries of shape {}, keys of shape {} and values of shape {} do not fit {} heads",
           to_string(queries), to_string(keys), to_string(inputs[2].shape), heads_);
    }
    if (inputs.size() < 4) return queries;
    const Dims scores{queries[0], heads_, queries[1], keys[1]};
    const auto broadcasts = [](std::int64_t length, std::int64_t to) { return length == to || length == 1; };
    if (!std::ranges::equal(inputs[3].shape, scores, broadcasts))
      fail("a bias of shape {} does not fit scores of shape {}", to_string(inputs[3].shape),
           to_string(scores));
    return queries;
  }

  void run(std::span<const TensorView> inputs, const Dims& shape, const Sink& sink,
           const Executor& executor) const override {
    const std::int64_t heads = shape[0] * heads_;
    const std::int64_t wanted = tasks_for(2 * element_count(shape) / group * inputs[1].shape[1], executor);
    const std::int64_t parts = std::min(parts_of(wanted, heads), parts_of(shape[1], panel_rows));
    const std::int64_t tasks = wanted == 1 ? 1 : heads * parts;
    parallel_for(executor, tasks, [&](std::int64_t task) {
      const Stretch own(heads * parts, tasks, task);
      for (std::int64_t index = own.begin; index < own.end; ++index) {
        const std::int64_t head = index / parts;
        attend(inputs, head / heads_, head % heads_, Stretch(shape[1], parts, index % parts), sink);
      }
    });
  }

 private:
  /// Null if there is none, or if it is the same for all keys and so changes no weight.
  static const float* bias_of(std::span<const TensorView> inputs, const std::array<std::int64_t, 3>& place) {
    if (inputs.size() < 4 || inputs[3].shape[3] == 1) return nullptr;
    const float* bias = inputs[3].as<float>();
    for (int axis = 0; axis < 3; ++axis)
      bias += inputs[3].shape[axis] == 1 ? 0 : place[axis] * inputs[3].strides[axis];
    return bias;
  }

  void attend(std::span<const TensorView> inputs, std::int64_t sample, std::int64_t head,
              const Stretch& queries, const Sink& sink) const {
    const std::int64_t channels = inputs[0].shape[2];
    const std::int64_t tokens = inputs[1].shape[1];
    const std::int64_t size = channels / heads_;
    const std::int64_t wide = round_up(size, group);
    const std::int64_t columns = round_up(tokens, group);
    const auto start_of = [&](const TensorView& input, std::int64_t token) {
      return input.as<float>() + (sample * input.shape[1] + token) * channels + head * size;
    };
    auto* const keys = reinterpret_cast<float*>(
        thread_scratch((2 * columns * wide + panel_rows * (columns + wide)) * sizeof(float)));
    float* const values = keys + columns * wide;
    float* const scores = values + columns * wide;
    float* const results = scores + panel_rows * columns;
    HWY_DYNAMIC_DISPATCH(pack_keys)(start_of(inputs[1], 0), channels, tokens, size, scale_, keys);
    HWY_DYNAMIC_DISPATCH(pack_values)(start_of(inputs[2], 0), channels, tokens, size, values);

    for (std::int64_t first = queries.begin; first < queries.end; first += panel_rows) {
      const std::int64_t count = std::min(panel_rows, queries.end - first);
      multiply_rows(start_of(inputs[0], first), channels, count, size, keys, wide, columns, scores);
      std::array<float, panel_rows> sums{};
      for (std::int64_t row = 0; row < count; ++row) {
        sums[row] = HWY_DYNAMIC_DISPATCH(weigh)(scores + row * columns,
                                                bias_of(inputs, {sample, head, first + row}), tokens);
      }
      multiply_rows(scores, columns, count, tokens, values, tokens, wide, results);
      for (std::int64_t row = 0; row < count && tokens > 0; ++row)
        HWY_DYNAMIC_DISPATCH(divide)(results + row * wide, size, sums[row]);
      sink.take({results, wide, sample * inputs[0].shape[1] + first, count, head * size, size});
    }
  }

  std::int64_t heads_;
  float scale_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention(std::int64_t heads, float scale) {
  return std::make_unique<Attention>(heads, scale);
}

}  // namespace bitgauge::operators
#endif
