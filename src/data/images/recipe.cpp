#include "data/images/recipe.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "core/fail.h"
#include "data/batching.h"
#include "data/size_limits.h"

namespace bitgauge::data {
namespace {

constexpr std::int64_t dynamic = InputSpec::dynamic;
constexpr std::int64_t default_side = 224;

std::vector<float> per_channel(std::string_view flag, const std::vector<float>& values, int channels) {
  if (values.size() != 1 && std::ssize(values) != channels) {
    fail<ValueError>("{} needs {}, but got {}", flag,
                     channels == 1 ? "one number for the model's one channel" : "one number or three",
                     values.size());
  }
  for (const float value : values) {
    if (!std::isfinite(value)) fail<ValueError>("{} needs finite numbers, but got {}", flag, value);
  }
  return values.size() == 1 ? std::vector<float>(channels, values[0]) : values;
}

}  // namespace

Recipe::Recipe(const ImageOptions& options, const InputSpec& input)
    : dtype(input.dtype), fit(options.fit.value_or(Fit::crop)), bgr(options.bgr) {
  if (!is_float(dtype) && dtype != DType::uint8) {
    fail<TypeError>("images need a float or uint8 input, but input {} is {}; give its samples as a .npy file",
                    quote(input.name), name_of(dtype));
  }
  choose_size(options.size, read_layout(input), input);
  if (options.pad) {
    if (fit != Fit::letterbox) fail<ValueError>("--pad has no effect without --fit letterbox");
    if (*options.pad < 0 || *options.pad > 255) {
      fail<ValueError>("--pad must be a pixel value from 0 to 255, but is {}", *options.pad);
    }
    pad = static_cast<std::uint8_t>(*options.pad);
  }
  if (bgr && channels == 1) {
    fail<ValueError>("--bgr needs three channels, but input {} has one", quote(input.name));
  }
  choose_normalisation(options, input);
}

/// Returns the height and width that the model declares, either of which may be dynamic.
Size Recipe::read_layout(const InputSpec& input) {
  const Dims shape = input.shape.value_or(Dims{dynamic, dynamic, dynamic, dynamic});
  const auto refuse = [&] {
    fail<ValueError>(
        "images need an input of shape [N, C, H, W] or [N, H, W, C] with 1 or 3 channels, but input {} has "
        "shape {}; give its samples as a .npy file",
        quote(input.name), shape_text(shape));
  };
  if ((shape.size() != 3 && shape.size() != 4) || std::ranges::count(shape, 0) > 0) refuse();
  has_batch_axis = shape.size() == 4;
  if (!has_batch_axis || shape[0] != dynamic) fixed_batch = has_batch_axis ? shape[0] : 1;

  const Dims image = has_batch_axis ? without_axis(shape, 0) : shape;
  const auto counts_channels = [](std::int64_t length) { return length == 1 || length == 3; };
  if (!counts_channels(image[0])) {
    channels_last = counts_channels(image[2]);
    // Without a batch axis, [N, 28, 28] is more likely a batch of something else than an image.
    if (!channels_last && (image[0] != dynamic || !has_batch_axis)) refuse();
  }
  if (image[channels_last ? 2 : 0] == 1) channels = 1;
  return channels_last ? Size{image[0], image[1]} : Size{image[1], image[2]};
}

void Recipe::choose_size(const std::vector<std::int64_t>& option, Size declared, const InputSpec& input) {
  if (option.size() > 2) {
    fail<ValueError>("--size needs one number, or a height and a width, but got {} numbers", option.size());
  }
  for (const std::int64_t side : option) {
    if (side < 1 || side > limits::image_side) {
      fail<ValueError>("--size must be from 1 to {}, but is {}", limits::image_side, side);
    }
  }
  const Size asked = option.empty() ? Size{default_side, default_side} : Size{option.front(), option.back()};
  size = {declared.height == dynamic ? asked.height : declared.height,
          declared.width == dynamic ? asked.width : declared.width};
  if (!option.empty() && (size.height != asked.height || size.width != asked.width)) {
    fail<ValueError>("--size is {}x{}, but input {} has the fixed shape {}; leave --size out", asked.height,
                     asked.width, quote(input.name), shape_text(input.shape.value_or(Dims())));
  }
  if (std::max(size.height, size.width) > limits::image_side) {
    fail<ValueError>("input {} takes images of {}x{}, but the limit for a side is {}", quote(input.name),
                     size.height, size.width, limits::image_side);
  }
}

void Recipe::choose_normalisation(const ImageOptions& options, const InputSpec& input) {
  if (dtype == DType::uint8) {
    if (options.mean.empty() && options.std.empty()) return;
    fail<ValueError>("{} needs a float input, but input {} is uint8 and takes raw pixels",
                     options.mean.empty() ? "--std" : "--mean", quote(input.name));
  }
  mean = channels == 1 ? std::vector{0.449F} : std::vector{0.485F, 0.456F, 0.406F};
  std = channels == 1 ? std::vector{0.226F} : std::vector{0.229F, 0.224F, 0.225F};
  if (bgr) {
    std::ranges::reverse(mean);
    std::ranges::reverse(std);
  }
  if (!options.mean.empty()) mean = per_channel("--mean", options.mean, channels);
  if (!options.std.empty()) std = per_channel("--std", options.std, channels);
  for (const float value : std) {
    if (value <= 0) fail<ValueError>("--std must be above 0, but is {}", value);
  }
  // No pixel is above 1 by then, so this is a mean on the scale of 0 to 255, which would flatten every image.
  if (const float highest = std::ranges::max(mean); highest > 1) {
    fail<ValueError>("--mean applies to pixels from 0 to 1, but is {}; divide --mean and --std by 255",
                     highest);
  }
}

Dims Recipe::batch_shape(std::int64_t rows) const {
  const Dims image =
      channels_last ? Dims{size.height, size.width, channels} : Dims{channels, size.height, size.width};
  return has_batch_axis ? with_first_axis(rows, image) : image;
}

Size Recipe::cover() const {
  const auto widen = [](std::int64_t side) { return (8 * side + 3) / 7; };  // side / 0.875, rounded
  return {widen(size.height), widen(size.width)};
}

std::string Recipe::describe() const {
  const std::string target = fmt::format("{}x{}", size.height, size.width);
  std::string geometry = "stretch to " + target;
  if (fit == Fit::letterbox) geometry = fmt::format("letterbox to {} with padding {}", target, pad);
  if (fit == Fit::crop) {
    const auto [height, width] = cover();
    geometry = height == width ? fmt::format("resize to {}, centre crop {}", height, target)
                               : fmt::format("resize to cover {}x{}, centre crop {}", height, width, target);
  }
  const std::string values =
      mean.empty() ? "raw pixels" : fmt::format("mean {}, std {}", fmt::join(mean, " "), fmt::join(std, " "));
  const std::string_view colours = channels == 1 ? "grey" : bgr ? "BGR" : "RGB";
  return fmt::format("{}, {}, {}, {}{}", geometry, colours, values, has_batch_axis ? "N" : "",
                     channels_last ? "HWC" : "CHW");
}

}  // namespace bitgauge::data
