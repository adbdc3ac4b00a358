// To what size an image is resized, and which part of it is kept.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "data/images/image.h"

namespace bitgauge::data {

struct Geometry {
  /// What `box` means. All but the first two keep the proportions.
  enum class Resize : std::uint8_t {
    none,
    stretch,
    cover,
    letterbox,     ///< Fit inside, rounding to the nearest.
    inside,        ///< Fit inside, rounding down.
    edges,         ///< The short side becomes the height of the box, unless the long side passes its width.
    least_change,  ///< One side takes that of the box: whichever changes the scale less.
  };

  /// The size of the whole image once resized, before any cropping or padding.
  Size resized(Size image) const;
  /// The size of every result, unless that depends on the image.
  std::optional<Size> fixed_size() const;
  std::string describe() const;

  Resize resize = Resize::stretch;
  Size box;
  /// Resized sides are multiples of this: rounded down for `edges`, and to the nearest for `least_change`.
  std::int64_t multiple = 1;
  /// The central part that is kept. A smaller image gets a border of the pixel value `border`.
  std::optional<Size> window;
  std::uint8_t border = 0;
  /// An odd margin is split as transformers does it, and not as torchvision does.
  bool centres_as_transformers = false;
  /// Images are filled up with zeros, below and to the right, after normalisation: to `canvas`, or else to
  /// the largest of their batch.
  bool pads = false;
  std::optional<Size> canvas;
};

/// "224x224".
std::string size_text(Size size);

}  // namespace bitgauge::data
