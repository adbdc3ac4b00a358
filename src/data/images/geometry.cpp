#include "data/images/geometry.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace bitgauge::data {
namespace {

// The sizes equal those of transformers only with its order of operations. std::llrint rounds as Python does.

double real(std::int64_t value) { return static_cast<double>(value); }
std::int64_t whole(double value) { return static_cast<std::int64_t>(value); }

Size by_edges(Size image, std::int64_t shortest, std::int64_t longest) {
  const auto [short_side, long_side] = std::minmax(image.height, image.width);
  double wanted = real(shortest);
  if (real(long_side) / real(short_side) * wanted > real(longest))
    wanted = real(longest) * real(short_side) / real(long_side);
  const std::int64_t new_short = std::llrint(wanted);
  const std::int64_t new_long = whole(wanted * real(long_side) / real(short_side));
  return image.width < image.height ? Size{new_long, new_short} : Size{new_short, new_long};
}

}  // namespace

Size Geometry::resized(Size image) const {
  const auto [height, width] = image;
  const bool wider_than_box = width * box.height > height * box.width;
  const double down = real(box.height) / real(height);
  const double across = real(box.width) / real(width);
  switch (resize) {
    case Resize::none:
      return image;
    case Resize::stretch:
      return box;
    case Resize::cover:
      return wider_than_box ? Size{box.height, width * box.height / height}
                            : Size{height * box.width / width, box.width};
    case Resize::letterbox: {
      const auto scaled = [](std::int64_t side, std::int64_t to, std::int64_t from) {
        return std::max<std::int64_t>(std::llrint(real(side * to) / real(from)), 1);
      };
      return wider_than_box ? Size{scaled(height, box.width, width), box.width}
                            : Size{box.height, scaled(width, box.height, height)};
    }
    case Resize::inside:
      return {whole(real(height) * std::min(down, across)), whole(real(width) * std::min(down, across))};
    case Resize::edges: {
      Size size = by_edges(image, box.height, box.width);
      // An image whose short side would not change is left alone, except by YOLOS if it is upright.
      const bool same_short_side = width < height ? size.width == width : size.height == height;
      if (same_short_side && (multiple == 1 || width >= height)) size = image;
      return {size.height / multiple * multiple, size.width / multiple * multiple};
    }
    case Resize::least_change: {
      const double scale = std::abs(1 - across) < std::abs(1 - down) ? across : down;
      const auto scaled = [&](std::int64_t side) -> std::int64_t {
        return std::llrint(scale * real(side) / real(multiple)) * multiple;
      };
      return {scaled(height), scaled(width)};
    }
  }
  return image;
}

std::optional<Size> Geometry::fixed_size() const {
  if (canvas) return canvas;
  if (window) return window;
  return resize == Resize::stretch ? std::optional(box) : std::nullopt;
}

std::string Geometry::describe() const {
  std::string text;
  switch (resize) {
    case Resize::none:
      text = "no resizing";
      break;
    case Resize::stretch:
      text = "stretch to " + size_text(box);
      break;
    case Resize::cover:
      text = box.height == box.width ? fmt::format("resize to {}", box.height)
                                     : "resize to cover " + size_text(box);
      break;
    case Resize::letterbox:
      return fmt::format("letterbox to {} with padding {}", size_text(box), border);
    case Resize::inside:
      text = "resize to fit inside " + size_text(box);
      break;
    case Resize::edges:
      text = fmt::format("resize to {} with the long side at most {}", box.height, box.width);
      break;
    case Resize::least_change:
      text = "resize in proportion towards " + size_text(box);
      break;
  }
  if (multiple > 1) text += fmt::format(" in multiples of {}", multiple);
  if (window) text += ", centre crop " + size_text(*window);
  if (canvas) text += ", pad to " + size_text(*canvas);
  return text;
}

std::string size_text(Size size) { return fmt::format("{}x{}", size.height, size.width); }

}  // namespace bitgauge::data
