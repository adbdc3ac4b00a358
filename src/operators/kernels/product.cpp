// Each task copies the band of the input that it needs, with the padding. The taps of a filter then lie at
// the same offsets from every position, and a convolution is a product whose rows overlap.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/fail.h"
#include "core/parallel.h"
#include "operators/kernels/interleave.h"
#include "operators/kernels/kernels.h"
#include "operators/kernels/panel.h"

namespace bitgauge::operators {
namespace {

/// These two stay in a second-level cache of a megabyte, beside the weights that are fetched next.
constexpr std::int64_t most_band_bytes = 400'000;
constexpr std::int64_t most_pass_steps = 768;
/// Weights that are widened for a pass stay in the first-level cache.
constexpr std::int64_t most_widened_steps = 96;
/// So many rows meet a panel before the next one is taken, if the weights are too many for the first-level
/// cache.
constexpr std::int64_t most_block_rows = 10 * panel_rows;
constexpr std::int64_t few_weight_bytes = 24'000;

class Product final : public Kernel {
 public:
  explicit Product(const Filters& filters)
      : window_(filters.window),
        filters_(filters.count()),
        inputs_(filters.inputs()),
        type_(filters.input_type),
        element_(static_cast<std::int64_t>(size_of(type_))),
        zero_(filters.input_zero),
        is_planar_(filters.is_planar),
        is_matrix_(window_ == Window() && !is_planar_),
        run_taps_(window_[1].dilation == 1 ? window_[1].taps : 1),
        run_steps_(parts_of(run_taps_ * inputs_ * element_, word_bytes)),
        steps_(filters.taps() / run_taps_ * run_steps_),
        groups_(parts_of(filters_, group)),
        has_few_weights_(groups_ * steps_ * group_bytes <= few_weight_bytes),
        widens_(type_ == DType::float32 && filters.weights.dtype == DType::int8 && !has_few_weights_),
        step_bytes_(widens_ ? group : group_bytes),
        // A pass fetches ahead by whole runs, and so may name memory beyond the last weight.
        weights_(groups_ * steps_ * step_bytes_ + most_pass_steps * group_bytes) {
    if (type_ == DType::float32) {
      widens_ ? pack<std::int8_t>(filters) : pack<float>(filters);
      return;
    }
    if (filters.weights.dtype != DType::int8) fail("an input of bytes needs int8 weights");
    offsets_.resize(groups_ * group);
    dot_ = dot_for_bytes(pack<std::int8_t>(filters));
  }

  Dims result_shape(std::span<const TensorView> inputs) const override {
    Dims shape = channels_last(inputs[0].shape);
    if (inputs[0].dtype != type_ || shape.empty() || channels_of(shape) != inputs_) {
      fail("it needs {} channels of {}, but got {} of shape {}", inputs_, name_of(type_),
           name_of(inputs[0].dtype), to_string(inputs[0].shape));
    }
    if (!is_matrix_) return Images(shape, window_).result_shape(shape, filters_);
    shape[shape.size() - 1] = filters_;
    return shape;
  }

  void run(std::span<const TensorView> inputs, const Dims& shape, const Sink& sink,
           const Executor& executor) const override {
    const std::int64_t results = element_count(shape) / filters_;
    const Images images(is_matrix_ ? Dims{1, results, inputs_} : channels_last(inputs[0].shape), window_);
    const auto [bands, parts] = cut(images, results, executor);
    parallel_for(executor, images.count * bands * parts, [&](std::int64_t task) {
      const Stretch rows(images.result_height, bands, task / parts % bands);
      const Band band(images, window_, task / parts / bands, rows.begin, rows.size());
      multiply_band(band, gather(band, inputs[0]), Stretch(groups_, parts, task % parts), sink);
    });
  }

 private:
  /// Returns the largest magnitude.
  template <class T>
  int pack(const Filters& filters) {
    const std::int64_t in_word = word_bytes / element_;
    T* const packed = reinterpret_cast<T*>(weights_.data());
    int largest = 0;
    for (std::int64_t first = 0; first < filters_; first += group) {
      for (std::int64_t tap = 0; tap < filters.taps(); ++tap) {
        for (std::int64_t input = 0; input < inputs_; ++input) {
          const std::int64_t in_run = tap % run_taps_ * inputs_ + input;
          const std::int64_t step = first / group * steps_ + tap / run_taps_ * run_steps_ + in_run / in_word;
          T* const words = packed + step * group * in_word + in_run % in_word;
          for (std::int64_t filter = first; filter < std::min(first + group, filters_); ++filter) {
            const auto weight = static_cast<T>(filters.at(filter, input, tap));
            words[(filter - first) * in_word] = weight;
            if constexpr (std::is_integral_v<T>) {
              if (widens_) continue;
              largest = std::max(largest, std::abs(weight));
              // It wraps as the sums do.
              offsets_[filter] = static_cast<std::int32_t>(std::int64_t{offsets_[filter]} - zero_ * weight);
            }
          }
        }
      }
    }
    return largest;
  }

  Dims channels_last(Dims shape) const {
    for (int axis = 1; is_planar_ && axis + 1 < shape.size(); ++axis) std::swap(shape[axis], shape[axis + 1]);
    return shape;
  }

  /// How many bands each image gets, and how many parts the filters. Whichever of the input and the weights
  /// is larger is cut, since every task reads all of the other.
  std::pair<std::int64_t, std::int64_t> cut(const Images& images, std::int64_t results,
                                            const Executor& executor) const {
    constexpr std::int64_t chain_operations = 10;
    // With few rows, the time goes into reading the weights.
    const std::int64_t wanted = tasks_for((results + 8) * groups_ * (steps_ + chain_operations), executor);
    const std::int64_t input = images.height * images.width * inputs_ * element_;
    const std::int64_t weights = groups_ * steps_ * step_bytes_;
    std::int64_t bands = std::clamp<std::int64_t>(parts_of(input, most_band_bytes), 1, images.result_height);
    std::int64_t parts = 1;
    for (std::int64_t tasks = images.count * bands;
         tasks < wanted || (tasks < 2 * wanted && tasks % executor.concurrency() != 0 && wanted > 2);
         tasks = images.count * bands * parts) {
      const bool has_rows = bands < images.result_height;
      const bool has_columns = (parts + 1) * (has_rows ? 4 : 1) <= groups_;
      if (!has_rows && !has_columns) break;
      ++(has_columns && (!has_rows || weights > input) ? parts : bands);
    }
    return {bands, parts};
  }

  /// The band's padded input. It is copied unless it lies so in the tensor, in whole words.
  const std::byte* gather(const Band& band, const TensorView& input) const {
    const std::int64_t pixel_bytes = inputs_ * element_;
    if (is_matrix_ && pixel_bytes % word_bytes == 0) return input.as<std::byte>() + band.top * pixel_bytes;
    std::byte* const copy = thread_scratch(band.height * band.width * pixel_bytes + word_bytes);
    band.fill(
        [&](std::int64_t place, std::int64_t count) {
          std::memset(copy + place * pixel_bytes, zero_, count * pixel_bytes);
        },
        [&](std::int64_t place, std::int64_t pixel, std::int64_t count) {
          std::byte* const to = copy + place * pixel_bytes;
          if (is_planar_) {
            const std::int64_t plane = band.images.height * band.images.width;
            interleave(type_, input.as<std::byte>() + (band.image * plane * (inputs_ - 1) + pixel) * element_,
                       inputs_, plane, count, to);
          } else {
            std::copy_n(input.as<std::byte>() + pixel * pixel_bytes, count * pixel_bytes, to);
          }
        });
    return copy;
  }

  /// The runs of all steps, in passes of about equal length.
  std::vector<std::vector<Run>> passes_over(const Band& band) const {
    const std::int64_t length =
        parts_of(steps_, parts_of(steps_, widens_ ? most_widened_steps : most_pass_steps));
    std::vector<std::vector<Run>> passes;
    for (std::int64_t done = 0; done < steps_;) {
      if (done % length == 0) passes.emplace_back();
      const std::int64_t tap = done / run_steps_ * run_taps_;
      const std::int64_t place = band.place_of_tap(tap / window_[1].taps, tap % window_[1].taps);
      const std::int64_t steps = std::min(run_steps_ - done % run_steps_, length - done % length);
      passes.back().push_back({place * inputs_ * element_ + done % run_steps_ * word_bytes, steps});
      done += steps;
    }
    return passes;
  }

  const std::byte* weights_at(std::int64_t first_group, std::int64_t step) const {
    return weights_.data() + (first_group * steps_ + step) * step_bytes_;
  }

  void multiply_band(const Band& band, const std::byte* input, const Stretch& groups,
                     const Sink& sink) const {
    const std::vector<std::vector<Run>> passes = passes_over(band);
    const std::int64_t panels = parts_of(groups.size(), panel_columns / group);
    const std::int64_t block_rows =
        has_few_weights_
            ? 2 * panel_rows
            : round_up(parts_of(band.results, parts_of(band.results, most_block_rows)), panel_rows);
    alignas(group_bytes) std::array<float, most_block_rows * panel_columns> sums;
    alignas(group_bytes) std::array<float, most_widened_steps * panel_columns> widened;
    std::array<const std::byte*, most_block_rows> rows;

    for (std::int64_t first = 0; first < band.results; first += block_rows) {
      const std::int64_t count = std::min(block_rows, band.results - first);
      band.for_each_result(first, count,
                           [&, size = inputs_ * element_](std::int64_t row, std::int64_t place) {
                             rows[row] = input + place * size;
                           });
      for (std::int64_t index = 0; index < panels; ++index) {
        const Stretch panel(groups.size(), panels, index);
        const std::int64_t column = (groups.begin + panel.begin) * group;
        PanelProduct product{.dot = dot_,
                             .group_stride = steps_ * group_bytes,
                             .columns = panel.size() * group,
                             .sums_stride = panel.size() * group,
                             .offsets = offsets_.empty() ? nullptr : &offsets_[column]};
        if (!has_few_weights_) {
          const std::int64_t next = groups.begin + panel.end;
          product.ahead = {weights_at(next, 0), weights_at(std::min(next + panel.size(), groups_), 0)};
        }
        for (std::int64_t done = 0; const std::vector<Run>& pass : passes) {
          product.weights = weights_at(groups.begin + panel.begin, done);
          const std::int64_t before = done;
          for (const Run& run : pass) done += run.steps;
          if (widens_) {
            product.group_stride = (done - before) * group_bytes;
            widen(product.weights, steps_ * group, panel.size(), (done - before) * group, widened.data());
            product.weights = reinterpret_cast<const std::byte*>(widened.data());
          }
          product.runs = pass;
          product.begins = &pass == &passes.front();
          product.ends = &pass == &passes.back();
          for (std::int64_t row = 0, height = 0; row < count; row += height) {
            // A last call with a row or two would wait for its weights.
            height = count - row > panel_rows && count - row < panel_rows + 3
                         ? panel_rows - 6
                         : std::min(panel_rows, count - row);
            product.rows = std::span(rows).subspan(row, height);
            product.sums = &sums[passes.size() > 1 ? row * product.sums_stride : 0];
            product.ahead = multiply(product);
            if (!product.ends) continue;
            sink.take({product.sums, product.sums_stride, band.first_result + first + row, height, column,
                       std::min(product.columns, filters_ - column)});
          }
        }
      }
    }
  }

  Window window_;
  std::int64_t filters_;
  std::int64_t inputs_;
  DType type_;
  std::int64_t element_;
  std::uint8_t zero_;
  bool is_planar_;
  bool is_matrix_;
  /// The taps that lie side by side in the input make one run.
  std::int64_t run_taps_;
  std::int64_t run_steps_;
  std::int64_t steps_;
  std::int64_t groups_;
  bool has_few_weights_;
  /// Whether int8 weights stay so in memory, though the arithmetic is float. That is a quarter of the
  /// traffic.
  bool widens_;
  std::int64_t step_bytes_;
  hwy::AlignedVector<std::byte> weights_;
  /// What the input's zero point adds to each filter's sum, negated.
  std::vector<std::int32_t> offsets_;
  Dot dot_ = Dot::floats;
};

}  // namespace

std::unique_ptr<Kernel> make_product(const Filters& filters) { return std::make_unique<Product>(filters); }

}  // namespace bitgauge::operators
