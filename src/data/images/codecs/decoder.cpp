#include "data/images/codecs/decoder.h"

#include <algorithm>

#include "data/file.h"
#include "data/size_limits.h"

namespace bitgauge::data {
namespace {

using namespace std::string_view_literals;

struct Format {
  /// A question mark stands for any byte.
  std::string_view signature;
  Image (*decode)(std::string_view, const std::string&, const ChooseRegion&);

  bool agrees_with(std::string_view start) const {
    const auto agree = [](char wanted, char found) { return wanted == '?' || wanted == found; };
    return std::ranges::equal(signature.substr(0, start.size()), start.substr(0, signature.size()), agree);
  }
  bool begins(std::string_view start) const { return start.size() >= signature.size() && agrees_with(start); }
};

constexpr auto formats = std::to_array<Format>({
    {"\xFF\xD8\xFF", decode_jpeg},
    {"\x89PNG\r\n\x1A\n", decode_png},
    {"RIFF????WEBP", decode_webp},
    // Text may begin with "BM" too, but has no zeros where the length of the header stands.
    {"BM?????????????\0\0\0"sv, decode_bmp},
    {"II*\0"sv, decode_tiff},
    {"MM\0*"sv, decode_tiff},
    {"II+\0"sv, decode_tiff},
    {"MM\0+"sv, decode_tiff},
    {"GIF87a", decode_gif},
    {"GIF89a", decode_gif},
});

constexpr auto suffixes =
    std::to_array<std::string_view>({".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"});
/// Cameras' raw files are TIFF files whose first page is only a thumbnail, or the sensor's mosaic.
constexpr auto raw_suffixes =
    std::to_array<std::string_view>({".3fr", ".arw", ".cr2", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef",
                                     ".mos", ".nef", ".nrw", ".pef", ".sr2", ".srf", ".srw"});

}  // namespace

bool is_image(std::string_view start, std::string_view lower_case_suffix) {
  const auto is_among = [&](const auto& list) { return std::ranges::count(list, lower_case_suffix) > 0; };
  return std::ranges::any_of(formats, [&](const Format& format) {
    if (format.decode == decode_tiff && is_among(raw_suffixes)) return false;
    return format.begins(start) || (format.agrees_with(start) && is_among(suffixes));
  });
}

Image decode_image(const std::filesystem::path& path, const ChooseRegion& choose) {
  const std::string bytes = read_file(path, limits::image_file_bytes, "an image");
  const std::string name = quote(path.string());
  for (const Format& format : formats) {
    if (format.begins(bytes)) return format.decode(bytes, name, choose);
  }
  fail("cannot decode the image {}: {}", name, bytes.empty() ? "the file is empty" : truncated);
}

void refuse_image(std::string_view format, const std::string& name, std::string_view cause) {
  fail("cannot decode the {} image {}: {}", format, name, printable(cause));
}

void check_pixel_count(Size size, const std::string& name) {
  if (std::min(size.height, size.width) < 1) {
    fail("{} holds no pixels: it is {} high and {} wide", name, size.height, size.width);
  }
  if (std::max(size.height, size.width) > limits::image_file_side ||
      size.height * size.width > limits::image_pixels) {
    fail("{} is {} pixels high and {} wide, but the limits for an image are {} megapixels and {} on a side",
         name, size.height, size.width, limits::image_pixels / 1'000'000, limits::image_file_side);
  }
}

Image chosen_part(Image whole, const Orientation& orientation, const ChooseRegion& choose) {
  whole.crop(orientation.stored_region(choose(orientation.upright_size(whole.size())), whole.size()));
  return orientation.make_upright(std::move(whole));
}

}  // namespace bitgauge::data
