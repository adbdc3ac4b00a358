// Where a convolution's filter lies on its input.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "bitgauge/tensor.h"

namespace bitgauge::operators {

struct WindowAxis {
  /// How many input positions lie under the filter.
  std::int64_t reach() const { return (taps - 1) * dilation + 1; }
  /// How many lie under it at so many outputs in a row, with the padding.
  std::int64_t inputs_for(std::int64_t outputs) const { return (outputs - 1) * stride + reach(); }

  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;

  bool operator==(const WindowAxis&) const = default;
};

/// Down and across. A sequence has only the first, and a matrix product neither.
using Window = std::array<WindowAxis, 2>;

/// An input as images [height, width, channels], and the size of the result.
struct Images {
  /// `shape` is [count, length, channels] or [count, height, width, channels]. Throws Error if the filter
  /// does not fit.
  Images(const Dims& shape, const Window& window);

  /// `shape` with the result's lengths.
  Dims result_shape(Dims shape, std::int64_t filters) const;

  std::int64_t count;
  std::int64_t height;
  std::int64_t width;
  std::int64_t channels;
  std::int64_t result_height;
  std::int64_t result_width;
};

/// Some rows of one image's result, and the rows of the padded input that they need.
struct Band {
  Band(const Images& images, const Window& window, std::int64_t image, std::int64_t first_row,
       std::int64_t rows);

  /// Calls `pad(place, count)` and `copy(place, pixel, count)` for all places of the padded input, in order.
  /// `pixel` counts through all images.
  template <class Pad, class Copy>
  void fill(const Pad& pad, const Copy& copy) const {
    const std::int64_t left = std::min(window[1].before, width);
    const std::int64_t inside = std::min(images.width, width - left);
    for (std::int64_t y = 0; y < height; ++y) {
      const std::int64_t from = top + y;
      if (from < 0 || from >= images.height) {
        pad(y * width, width);
        continue;
      }
      pad(y * width, left);
      copy(y * width + left, (image * images.height + from) * images.width, inside);
      pad(y * width + left + inside, width - left - inside);
    }
  }

  /// The place of a tap, from that of the filter's first.
  std::int64_t place_of_tap(std::int64_t down, std::int64_t across) const {
    return down * window[0].dilation * width + across * window[1].dilation;
  }

  /// Calls `body(index, place of the filter's first tap)` for `count` results from `first` on.
  template <class Body>
  void for_each_result(std::int64_t first, std::int64_t count, const Body& body) const {
    const std::int64_t across = images.result_width;
    const std::int64_t step = window[1].stride;
    const std::int64_t to_next_row = window[0].stride * width - across * step;
    std::int64_t x = first % across;
    std::int64_t place = first / across * window[0].stride * width + x * step;
    for (std::int64_t index = 0; index < count; ++index, place += step) {
      body(index, place);
      if (++x == across) x = 0, place += to_next_row;
    }
  }

  const Images& images;
  const Window& window;
  std::int64_t image;
  /// Its results, as rows of the matrix that holds all.
  std::int64_t first_result;
  std::int64_t results;
  /// Of the padded input. `top` is negative where that begins with padding.
  std::int64_t top;
  std::int64_t height;
  std::int64_t width;
};

}  // namespace bitgauge::operators
