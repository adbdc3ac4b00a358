#include "data/images/decoder.h"

#include <algorithm>

#include "data/file.h"
#include "data/signatures.h"
#include "data/size_limits.h"

namespace bitgauge::data {

Image decode_image(const std::filesystem::path& path, const ChooseRegion& choose) {
  const std::string bytes = read_file(path, limits::image_file_bytes, "an image");
  const std::string name = quote(path.string());
  if (bytes.starts_with(signature::jpeg)) return decode_jpeg(bytes, name, choose);
  if (bytes.starts_with(signature::png)) return decode_png(bytes, name, choose);
  fail("cannot decode the image {}: {}", name, bytes.empty() ? "the file is empty" : ErrorTrap::truncated);
}

void check_pixel_count(Size size, const std::string& name) {
  if (size.height * size.width > limits::image_pixels ||
      std::max(size.height, size.width) > limits::image_file_side) {
    fail("{} is {} pixels high and {} wide, but the limits for an image are {} megapixels and {} on a side",
         name, size.height, size.width, limits::image_pixels / 1'000'000, limits::image_file_side);
  }
}

}  // namespace bitgauge::data
