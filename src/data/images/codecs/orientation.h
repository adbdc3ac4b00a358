// How a camera was held, from the EXIF data of its picture.
#pragma once

#include <string_view>

#include "data/images/image.h"

namespace bitgauge::data {

/// What stands before EXIF data in a JPEG file.
constexpr std::string_view exif_prefix("Exif\0\0", 6);

/// The steps from the stored picture to the upright one: first the flips, then the transposition.
struct Orientation {
  bool flip_rows = false;
  bool flip_columns = false;
  bool transpose = false;

  /// From the value of the tag, 1 to 8. Any other means no turn.
  static Orientation from_code(std::size_t code);
  /// `exif` starts at the TIFF header. Damaged data means no turn, as it does in a viewer.
  static Orientation from_exif(std::string_view exif);

  Size upright_size(Size stored) const;
  /// Where a region of the upright picture lies in the stored one.
  Region stored_region(Region upright, Size stored) const;
  Image make_upright(Image stored) const;
};

}  // namespace bitgauge::data
