// One group of channels at a time is copied as floats, with its padding. Sums of bytes times int8 weights are
// exact in float32 up to 512 taps. With VNNI, bytes are copied as words instead, in which each stands beside
// the three to its left. One instruction then takes four taps.
#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "core/parallel.h"
#include "operators/kernels/kernels.h"
#include "operators/kernels/panel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/kernels/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "operators/kernels/maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::operators::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void gather(const Band& band, const T* input, std::int64_t count, float zero, float padding,
                       bool is_last, float* copy) {
  const std::int64_t channels = band.images.channels;
  // The processor cannot foresee the next channels of each pixel, nor after the last ones the next band.
  const std::int64_t next =
      is_last ? (band.results / band.images.result_width * band.window[0].stride * band.images.width - 1) *
                        channels * sizeof(T) +
                    group_bytes
              : group_bytes;
  band.fill(
      [&](std::int64_t place, std::int64_t places) HWY_ATTR {
        for (std::int64_t x = place; x < place + places; ++x)
          hn::Store(all(padding), Tag(), copy + x * lanes);
      },
      [&](std::int64_t place, std::int64_t pixel, std::int64_t places) HWY_ATTR {
        const T* from = input + pixel * channels;
        const Vector zeros = all(zero);
        float* to = copy + place * lanes;
        const auto copy_all = [&](std::int64_t width) HWY_ATTR {
          HWY_UNROLL(4)
          for (std::int64_t x = 0; x < places; ++x, to += lanes, from += channels) {
            if constexpr (std::is_same_v<T, float>) {
              prefetch(from, next);
              hn::Store(load(from, width), Tag(), to);
            } else {
              hn::Store(hn::Sub(load(from, width), zeros), Tag(), to);
            }
          }
        };
        count == lanes ? copy_all(lanes) : copy_all(count);
      });
}

/// The lowest byte of a word is that of its own place.
HWY_INLINE void gather_words(const Band& band, const std::uint8_t* input, std::int64_t count, float zero,
                             float* copy) {
  const IntegerTag d;
  const std::int64_t channels = band.images.channels;
  const Integers padding = hn::Set(d, static_cast<std::int32_t>(zero));
  Integers word = hn::Zero(d);
  const auto append = [&](Integers bytes, std::int64_t place) HWY_ATTR {
    word = hn::Or(hn::ShiftLeft<8>(word), bytes);
    hn::Store(hn::BitCast(Tag(), word), Tag(), copy + place * lanes);
  };
  band.fill(
      [&](std::int64_t place, std::int64_t places) HWY_ATTR {
        // No filter reaches into the row before, and so the processor need not wait for that.
        if (place % band.width == 0) word = hn::Zero(d);
        for (std::int64_t x = place; x < place + places; ++x) append(padding, x);
      },
      [&](std::int64_t place, std::int64_t pixel, std::int64_t places) HWY_ATTR {
        const std::uint8_t* from = input + pixel * channels;
        const auto copy_all = [&](const auto& read) HWY_ATTR {
          HWY_UNROLL(4)
          for (std::int64_t x = place; x < place + places; ++x, from += channels)
            append(hn::PromoteTo(d, read()), x);
        };
        if (count == lanes) return copy_all([&]() HWY_ATTR { return hn::LoadU(ByteTag(), from); });
        copy_all([&]() HWY_ATTR { return hn::LoadN(ByteTag(), from, count); });
      });
}

/// `weights` has, for each group of channels and each tap, a whole group. Without any, the result is the
/// largest value under the window. With `offsets`, at which the sums begin, a tap is a word of four.
HWY_FLATTEN void filter_band(const Band& band, const TensorView& input, float zero, const float* weights,
                             const std::int32_t* offsets, const Stretch& groups, const Sink& sink) {
  constexpr std::int64_t together = 8;
  constexpr std::int64_t tile_rows = 12 * together;
  const Tag d;
  const float padding = weights != nullptr ? 0 : -std::numeric_limits<float>::infinity();
  const std::int64_t in_tap = offsets != nullptr ? word_bytes : 1;
  const std::int64_t tap_count = band.window[0].taps * parts_of(band.window[1].taps, in_tap);
  const std::int64_t copied = band.height * band.width * lanes;
  const std::int64_t rounded = round_up(band.results, together);
  std::byte* const scratch = thread_scratch(copied * sizeof(float) + (rounded + tap_count) * sizeof(void*));
  auto* const copy = reinterpret_cast<float*>(scratch);
  auto* const starts =
      reinterpret_cast<const float**>(scratch + round_up(copied * sizeof(float), sizeof(void*)));
  auto* const taps = reinterpret_cast<std::int64_t*>(starts + rounded);
  band.for_each_result(0, band.results, [&](std::int64_t result, std::int64_t place) {
    starts[result] = copy + place * lanes;
  });
  std::fill(starts + band.results, starts + rounded, copy);
  for (std::int64_t down = 0, tap = 0; down < band.window[0].taps; ++down) {
    for (std::int64_t across = (band.window[1].taps - 1) % in_tap; across < band.window[1].taps;
         across += in_tap)
      taps[tap++] = band.place_of_tap(down, across) * lanes;
  }

  HWY_ALIGN float tile[tile_rows * lanes];
  const std::int64_t end = std::min(groups.end * group, band.images.channels);
  for (std::int64_t channel = groups.begin * group; channel < end; channel += lanes) {
    const std::int64_t count = std::min(lanes, end - channel);
    if (offsets != nullptr) {
      gather_words(band, input.as<std::uint8_t>() + channel, count, zero, copy);
    } else if (input.dtype == DType::uint8) {
      gather(band, input.as<std::uint8_t>() + channel, count, zero, padding, channel + group >= end, copy);
    } else {
      gather(band, input.as<float>() + channel, count, zero, padding, channel + group >= end, copy);
    }
    const Vector initial =
        offsets != nullptr ? hn::BitCast(d, hn::LoadU(IntegerTag(), offsets + channel)) : all(padding);
    const std::int64_t filter = channel / group * tap_count * group + channel % group;
    for (std::int64_t first = 0; first < band.results; first += tile_rows) {
      const std::int64_t rows = std::min(tile_rows, band.results - first);
      for (std::int64_t row = 0; row < rows; row += together) {
        Vector sums[together];
        HWY_UNROLL(8)
        for (Vector& sum : sums) sum = initial;
        const auto each_tap = [&](const auto& combine) HWY_ATTR {
          HWY_UNROLL(2)
          for (std::int64_t tap = 0; tap < tap_count; ++tap) {
            HWY_UNROLL(8)
            for (int i = 0; i < together; ++i)
              sums[i] = combine(sums[i], hn::Load(d, starts[first + row + i] + taps[tap]), tap);
          }
        };
        if (offsets != nullptr) {
          const auto words = [](Vector bits) HWY_ATTR { return hn::BitCast(IntegerTag(), bits); };
          each_tap([&](Vector sum, Vector x, std::int64_t tap) HWY_ATTR {
            return hn::BitCast(d, add_four_products(words(sum), words(x),
                                                    words(hn::Load(d, weights + filter + tap * group))));
          });
          HWY_UNROLL(8)
          for (Vector& sum : sums) sum = hn::ConvertTo(d, words(sum));
        } else if (weights != nullptr) {
          each_tap([&](Vector sum, Vector x, std::int64_t tap)
                       HWY_ATTR { return hn::MulAdd(x, hn::Load(d, weights + filter + tap * group), sum); });
        } else {
          each_tap([](Vector largest, Vector x, std::int64_t) HWY_ATTR { return hn::Max(x, largest); });
        }
        HWY_UNROLL(8)
        for (int i = 0; i < together; ++i) hn::Store(sums[i], d, tile + (row + i) * lanes);
      }
      sink.take({tile, lanes, band.first_result + first, rows, channel, count});
    }
  }
}

}  // namespace
}  // namespace bitgauge::operators::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge::operators {
namespace {

HWY_EXPORT(filter_band);

class Depthwise final : public Kernel {
 public:
  Depthwise(const Window& window, std::int64_t channels, DType type, float zero)
      : window_(window),
        channels_(channels),
        taps_(window[0].taps * window[1].taps),
        type_(type),
        zero_(zero) {}

  explicit Depthwise(const Filters& filters)
      : Depthwise(filters.window, filters.count(), filters.input_type, filters.input_zero) {
    if (filters.inputs() != 1) fail("each of its filters must read one channel");
    if (type_ == DType::uint8 && filters.weights.dtype == DType::int8 && window_[1].taps > 1 &&
        window_[1].dilation == 1 && dot_for_bytes(0) == Dot::fused_bytes) {
      pack_words(filters);
      return;
    }
    weights_.resize(round_up(channels_, group) * taps_);
    for (std::int64_t channel = 0; channel < channels_; ++channel) {
      for (std::int64_t tap = 0; tap < taps_; ++tap) weight_at(channel, tap) = filters.at(channel, 0, tap);
    }
  }

  Dims result_shape(std::span<const TensorView> inputs) const override {
    const Images images(inputs[0].shape, window_);
    if (inputs[0].dtype != type_ || images.channels != channels_) {
      fail("it needs {} channels of {}, but got {} of shape {}", channels_, name_of(type_),
           name_of(inputs[0].dtype), to_string(inputs[0].shape));
    }
    return images.result_shape(inputs[0].shape, channels_);
  }

  void run(std::span<const TensorView> inputs, const Dims& shape, const Sink& sink,
           const Executor& executor) const override {
    const Images images(inputs[0].shape, window_);
    const std::int64_t groups = parts_of(channels_, group);
    constexpr std::int64_t other_operations = 14;
    const std::int64_t wanted =
        tasks_for(element_count(shape) / group * (taps_ + other_operations), executor);
    const std::int64_t bands = images.count * parts_of(images.result_height, band_rows(images));
    // Channels are shared out only by whole cache lines of bytes.
    const std::int64_t lines = parts_of(groups, 4);
    const std::int64_t parts = bands >= wanted ? 1 : std::min(wanted, lines);
    const std::int64_t tasks = parts > 1 ? 1 : std::min(wanted, bands);
    const std::int64_t each_image = bands / images.count;
    parallel_for(executor, parts * tasks, [&](std::int64_t task) {
      const Stretch own_lines(lines, parts, task % parts);
      Stretch own_groups = own_lines;
      own_groups.begin *= 4;
      own_groups.end *= 4;
      const Stretch own(bands, tasks, task / parts);
      for (std::int64_t index = own.begin; index < own.end; ++index) {
        const Stretch rows(images.result_height, each_image, index % each_image);
        HWY_DYNAMIC_DISPATCH(filter_band)({images, window_, index / each_image, rows.begin, rows.size()},
                                          inputs[0], zero_, weights_.empty() ? nullptr : weights_.data(),
                                          offsets_.empty() ? nullptr : offsets_.data(), own_groups, sink);
      }
    });
  }

 private:
  float& weight_at(std::int64_t channel, std::int64_t tap) {
    return weights_[(channel / group * taps_ + tap) * group + channel % group];
  }

  /// The first word of a row has the taps that do not fill one.
  void pack_words(const Filters& filters) {
    const std::int64_t across = window_[1].taps;
    const std::int64_t words = parts_of(across, word_bytes);
    taps_ = window_[0].taps * words;
    weights_.resize(round_up(channels_, group) * taps_);
    offsets_.resize(round_up(channels_, group));
    for (std::int64_t channel = 0; channel < channels_; ++channel) {
      for (std::int64_t tap = 0; tap < filters.taps(); ++tap) {
        const auto weight = static_cast<std::int8_t>(filters.at(channel, 0, tap));
        const std::int64_t from_end = across - 1 - tap % across;
        float& word = weight_at(channel, tap / across * words + words - 1 - from_end / word_bytes);
        reinterpret_cast<std::int8_t*>(&word)[from_end % word_bytes] = weight;
        offsets_[channel] =
            static_cast<std::int32_t>(offsets_[channel] - static_cast<std::int64_t>(zero_) * weight);
      }
    }
  }

  /// A band's copy should stay in the first-level cache, but the rows that two bands share are copied twice.
  std::int64_t band_rows(const Images& images) const {
    constexpr std::int64_t copy_bytes = 28'000;
    const std::int64_t fitting = copy_bytes / (window_[1].inputs_for(images.result_width) * group_bytes);
    return std::max((fitting - window_[0].reach()) / window_[0].stride + 1,
                    parts_of(window_[0].reach() + 1, window_[0].stride));
  }

  Window window_;
  std::int64_t channels_;
  std::int64_t taps_;
  DType type_;
  float zero_;
  hwy::AlignedVector<float> weights_;
  /// For words: what the input's zero point adds to each channel's sum, negated.
  std::vector<std::int32_t> offsets_;
};

}  // namespace

std::unique_ptr<Kernel> make_depthwise(const Filters& filters) {
  return std::make_unique<Depthwise>(filters);
}

std::unique_ptr<Kernel> make_maximum(const Window& window, std::int64_t channels, DType type) {
  return std::make_unique<Depthwise>(window, channels, type, 0);
}

}  // namespace bitgauge::operators
#endif
