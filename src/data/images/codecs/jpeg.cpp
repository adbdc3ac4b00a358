#include <algorithm>
#include <cstdio>  // jpeglib.h uses FILE without including it.

#include <jpeglib.h>

#include <jerror.h>

#include "data/images/codecs/decoder.h"
#include "data/size_limits.h"

namespace bitgauge::data {
namespace {

[[noreturn]] void escape(j_common_ptr jpeg, std::string_view cause) {
  static_cast<ErrorTrap*>(jpeg->client_data)->escape(cause);
}

[[noreturn]] void on_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  escape(jpeg, message.data());
}

/// Other warnings, such as stray bytes between segments, are common in files that every viewer shows.
void on_warning(j_common_ptr jpeg, int /*level*/) {
  if (jpeg->err->msg_code == JWRN_JPEG_EOF) escape(jpeg, truncated);
}

void on_progress(j_common_ptr jpeg) {
  static const std::string cause = fmt::format("it has more scans than the limit of {}", limits::jpeg_scans);
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > limits::jpeg_scans) escape(jpeg, cause);
}

struct Decompressor : jpeg_decompress_struct {
  explicit Decompressor(ErrorTrap& trap) : jpeg_decompress_struct{} {
    client_data = &trap;
    err = jpeg_std_error(&errors);
    errors.error_exit = on_error;
    errors.emit_message = on_warning;
  }
  Decompressor(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(this); }

  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{.progress_monitor = on_progress};
};

Orientation orientation_of(const Decompressor& jpeg) {
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view content(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (content.starts_with(exif_prefix)) return Orientation::from_exif(content.substr(exif_prefix.size()));
  }
  return {};
}

/// Inks are stored inverted, as Adobe's programs began, so each colour is its ink's value times black's.
Image inks_to_rgb(const Image& inks) {
  Image rgb(inks.size(), 3);
  for (std::int64_t y = 0; y < inks.size().height; ++y) {
    const std::uint8_t* from = inks.row(y);
    std::uint8_t* to = rgb.row(y);
    for (std::int64_t x = 0; x < inks.size().width; ++x, from += 4) {
      for (int channel = 0; channel < 3; ++channel) *to++ = (from[channel] * from[3] + 127) / 255;
    }
  }
  return rgb;
}

}  // namespace

Image decode_jpeg(std::string_view bytes, const std::string& name, const ChooseRegion& choose) {
  ErrorTrap trap(name, "JPEG");
  Decompressor jpeg(trap);
  trap.run([&] {
    jpeg_create_decompress(&jpeg);
    jpeg.progress = &jpeg.monitor;
    jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&jpeg, TRUE);
  });
  const Size size{jpeg.image_height, jpeg.image_width};
  check_pixel_count(size, name);
  const Orientation orientation = orientation_of(jpeg);
  const Region region = orientation.stored_region(choose(orientation.upright_size(size)), size);

  // Colour is interpolated between neighbours, so the columns at the edge of a cropped row come out wrong.
  constexpr std::int64_t margin = 4;
  auto left = static_cast<JDIMENSION>(std::max<std::int64_t>(region.columns.first - margin, 0));
  auto width = static_cast<JDIMENSION>(std::min(region.columns.end() + margin, size.width) - left);
  trap.run([&] {
    // The rows below the region are never decoded, so look for the end of the image instead.
    if (bytes.substr(bytes.size() - jpeg.src->bytes_in_buffer).rfind("\xFF\xD9") == std::string_view::npos) {
      trap.escape(truncated);
    }
    if (jpeg.out_color_space == JCS_UNKNOWN) trap.escape("it is not grey, RGB or CMYK");
    jpeg_start_decompress(&jpeg);
    jpeg_crop_scanline(&jpeg, &left, &width);
  });

  Image image({region.rows.count, width}, jpeg.output_components);
  trap.run([&] {
    if (region.rows.first > 0) jpeg_skip_scanlines(&jpeg, region.rows.first);
    for (std::int64_t y = 0; y < region.rows.count; ++y) {
      JSAMPROW row = image.row(y);
      jpeg_read_scanlines(&jpeg, &row, 1);
    }
  });
  image.crop({{0, region.rows.count}, {region.columns.first - left, region.columns.count}});
  return orientation.make_upright(image.channels() == 4 ? inks_to_rgb(image) : std::move(image));
}

}  // namespace bitgauge::data
