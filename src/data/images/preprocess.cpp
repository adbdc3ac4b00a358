#include "data/images/preprocess.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/dispatch.h"
#include "data/images/decoder.h"
#include "data/images/resize.h"

namespace bitgauge::data {
namespace {

constexpr int levels = 256;

/// To the nearest, ties to even, as Python rounds.
std::int64_t rounded_quotient(std::int64_t numerator, std::int64_t denominator) {
  return std::llrint(static_cast<double>(numerator) / static_cast<double>(denominator));
}

/// The size of the whole image once resized, before any cropping or padding.
Size resized_size(Size image, const Recipe& recipe) {
  if (recipe.fit == Fit::stretch) return recipe.size;
  const Size box = recipe.fit == Fit::crop ? recipe.cover() : recipe.size;
  const bool wider_than_box = image.width * box.height > image.height * box.width;
  if (recipe.fit == Fit::crop) {
    return wider_than_box ? Size{box.height, image.width * box.height / image.height}
                          : Size{image.height * box.width / image.width, box.width};
  }
  const auto scaled = [](std::int64_t side, std::int64_t to, std::int64_t from) {
    return std::max<std::int64_t>(rounded_quotient(side * to, from), 1);
  };
  return wider_than_box ? Size{scaled(image.height, box.width, image.width), box.width}
                        : Size{box.height, scaled(image.width, box.height, image.height)};
}

AxisFilter central_filter(std::int64_t from, std::int64_t to, std::int64_t at_most) {
  const std::int64_t kept = std::min(to, at_most);
  return {from, to, {rounded_quotient(to - kept, 2), kept}};
}

/// The luma of ITU-R BT.601, in 16-bit fixed point.
Image to_grey(const Image& rgb) {
  Image grey(rgb.size(), 1);
  for (std::int64_t y = 0; y < rgb.size().height; ++y) {
    const std::uint8_t* from = rgb.row(y);
    std::uint8_t* to = grey.row(y);
    for (std::int64_t x = 0; x < rgb.size().width; ++x, from += 3) {
      to[x] = (from[0] * 19595 + from[1] * 38470 + from[2] * 7471 + 32768) >> 16;
    }
  }
  return grey;
}

Image pad_to(const Image& image, Size size, std::uint8_t value) {
  const int channels = image.channels();
  const auto [height, width] = image.size();
  Image padded(size, channels);
  for (std::int64_t y = 0; y < size.height; ++y) std::fill_n(padded.row(y), size.width * channels, value);
  for (std::int64_t y = 0; y < height; ++y) {
    std::copy_n(image.row(y), width * channels,
                padded.row(y + (size.height - height) / 2) + (size.width - width) / 2 * channels);
  }
  return padded;
}

template <class T>
void look_up(const Image& image, const Recipe& recipe, const T* table, T* to) {
  const auto [height, width] = recipe.size;
  const int in_step = image.channels();
  const int out_step = recipe.channels_last ? recipe.channels : 1;
  for (std::int64_t y = 0; y < height; ++y) {
    for (int channel = 0; channel < recipe.channels; ++channel) {
      const std::uint8_t* in = image.row(y) + (in_step == 1 ? 0 : recipe.bgr ? 2 - channel : channel);
      T* out = to + (recipe.channels_last ? y * width * out_step + channel : (channel * height + y) * width);
      const T* values = table + channel * levels;
      for (std::int64_t x = 0; x < width; ++x) out[x * out_step] = values[in[x * in_step]];
    }
  }
}

}  // namespace

Image load_fitted(const std::filesystem::path& path, const Recipe& recipe) {
  AxisFilter rows;
  AxisFilter columns;
  Image image = decode_image(path, [&](Size whole) {
    const Size resized = resized_size(whole, recipe);
    rows = central_filter(whole.height, resized.height, recipe.size.height);
    columns = central_filter(whole.width, resized.width, recipe.size.width);
    return Region{rows.source, columns.source};
  });
  if (image.channels() > recipe.channels) image = to_grey(image);
  image = resize(std::move(image), rows, columns);
  return recipe.fit == Fit::letterbox ? pad_to(image, recipe.size, recipe.pad) : std::move(image);
}

PixelWriter::PixelWriter(const Recipe& recipe)
    : recipe_(recipe), table_(recipe.dtype, {recipe.channels, levels}) {
  if (recipe.dtype == DType::uint8) {
    auto* values = table_.view().as<std::uint8_t>();
    std::iota(values, values + recipe.channels * levels, std::uint8_t{0});
    return;
  }
  dispatch_float(recipe.dtype, "images", [&]<class T>(std::type_identity<T>) {
    T* value = table_.view().as<T>();
    for (int channel = 0; channel < recipe.channels; ++channel) {
      for (int pixel = 0; pixel < levels; ++pixel) {
        *value++ =
            static_cast<T>((static_cast<float>(pixel) / 255 - recipe.mean[channel]) / recipe.std[channel]);
      }
    }
  });
}

void PixelWriter::write(const Image& image, Tensor& batch, std::int64_t row) const {
  const auto write_as = [&]<class T>(std::type_identity<T>) {
    const std::int64_t first = row * recipe_.size.height * recipe_.size.width * recipe_.channels;
    look_up(image, recipe_, table_.view().as<T>(), batch.view().as<T>() + first);
  };
  if (recipe_.dtype == DType::uint8) return write_as(std::type_identity<std::uint8_t>());
  dispatch_float(recipe_.dtype, "images", write_as);
}

}  // namespace bitgauge::data
