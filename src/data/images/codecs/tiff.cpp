#include <tiffio.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <new>
#include <vector>

#include "data/images/codecs/decoder.h"
#include "data/size_limits.h"

namespace bitgauge::data {
namespace {

/// One strip may hold the largest image, at four channels of 16 bits.
constexpr std::int64_t largest_strip_bytes = 8 * limits::image_pixels;

struct Source {
  std::string_view bytes;
  toff_t position = 0;
  bool overrun = false;
  std::array<char, 1024> first_error{};
};

tmsize_t on_read(thandle_t handle, void* to, tmsize_t count) {
  Source& source = *static_cast<Source*>(handle);
  const auto copied = static_cast<tmsize_t>(source.bytes.copy(
      static_cast<char*>(to), count, std::min<toff_t>(source.position, source.bytes.size())));
  source.position += copied;
  source.overrun |= copied < count;
  return copied;
}

toff_t on_seek(thandle_t handle, toff_t offset, int whence) {
  Source& source = *static_cast<Source*>(handle);
  source.position = offset + (whence == SEEK_CUR   ? source.position
                              : whence == SEEK_END ? source.bytes.size()
                                                   : 0);
  return source.position;
}

int on_map(thandle_t handle, void** start, toff_t* size) {
  const std::string_view bytes = static_cast<Source*>(handle)->bytes;
  *start = const_cast<char*>(bytes.data());
  *size = bytes.size();
  return 1;
}

int on_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format, va_list arguments) {
  auto& text = static_cast<Source*>(handle)->first_error;
  if (text[0] == '\0') std::vsnprintf(text.data(), text.size(), format, arguments);
  return 1;
}

std::unique_ptr<TIFF, decltype(&TIFFClose)> open(Source& source, const char* mode) {
  source.position = 0;
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                 TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), largest_strip_bytes);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, &source);
  TIFFOpenOptionsSetWarningHandlerExtR(
      options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
  return {TIFFClientOpenExt(
              "the file", mode, &source, on_read, [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; },
              on_seek, [](thandle_t) { return 0; },
              [](thandle_t handle) -> toff_t { return static_cast<Source*>(handle)->bytes.size(); }, on_map,
              [](thandle_t, void*, toff_t) {}, options.get()),
          TIFFClose};
}

std::uint16_t field(TIFF* tiff, std::uint32_t tag) {
  std::uint16_t value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

bool has_pixels_beyond(TIFF* tiff, std::uint64_t end) {
  const std::uint32_t parts = TIFFIsTiled(tiff) != 0 ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  return parts > 0 && TIFFGetStrileOffset(tiff, parts - 1) + TIFFGetStrileByteCount(tiff, parts - 1) > end;
}

/// What the four bytes of a decoded pixel hold.
enum class Samples : std::uint8_t { colours, premultiplied, inks };

/// libtiff multiplies colours by their alpha, and rounds inks otherwise than Pillow. It hands over both
/// untouched if they are declared as colours that are multiplied already.
Samples keep_samples_as_stored(TIFF* tiff) {
  const bool inks = field(tiff, TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_SEPARATED &&
                    field(tiff, TIFFTAG_INKSET) == INKSET_CMYK && field(tiff, TIFFTAG_SAMPLESPERPIXEL) >= 4;
  if (inks) TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
  std::uint16_t count = 0;
  const std::uint16_t* kinds = nullptr;
  TIFFGetFieldDefaulted(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds);
  if (!inks && count == 0) return Samples::colours;
  if (!inks && kinds[0] == EXTRASAMPLE_ASSOCALPHA) return Samples::premultiplied;
  const std::vector<std::uint16_t> declared(count + (inks ? 1 : 0), EXTRASAMPLE_ASSOCALPHA);
  TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, static_cast<int>(declared.size()), declared.data());
  return inks ? Samples::inks : Samples::colours;
}

std::uint8_t colour(std::uint32_t value, std::uint32_t fourth, Samples samples) {
  if (samples == Samples::inks) return ((255 - value) * (255 - fourth) + 127) / 255;
  if (samples == Samples::premultiplied) return fourth == 0 ? 0 : std::min(value * 255 / fourth, 255U);
  return value;
}

struct Page : TIFFRGBAImage {
  Page() : TIFFRGBAImage{} {}
  Page(const Page&) = delete;
  ~Page() { TIFFRGBAImageEnd(this); }
};

}  // namespace

Image decode_tiff(std::string_view bytes, const std::string& name, const ChooseRegion& choose) {
  Source source{bytes};
  const auto require = [&](bool success) {
    if (source.overrun) refuse_image("TIFF", name, truncated);
    if (!success)
      refuse_image("TIFF", name, source.first_error[0] != '\0' ? source.first_error.data() : "it is damaged");
  };
  // libtiff goes on without a tag whose values are cut off, even the palette, and we see that only if it
  // reads them through us. For the pixels it must map the file, or else it refuses small uncompressed tiles.
  require(open(source, "rm") != nullptr);
  const auto tiff = open(source, "r");
  require(tiff != nullptr);
  const std::uint16_t bits = field(tiff.get(), TIFFTAG_BITSPERSAMPLE);
  const std::uint16_t format = field(tiff.get(), TIFFTAG_SAMPLEFORMAT);
  if (bits > 16 || (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)) {
    refuse_image("TIFF", name,
                 "its values are floats, signed or wider than 16 bits, so they have no fixed scale; save the "
                 "model's inputs as arrays");
  }
  const Samples samples = keep_samples_as_stored(tiff.get());

  Page page;
  require(TIFFRGBAImageBegin(&page, tiff.get(), 1, source.first_error.data()) != 0);
  const Size size{page.height, page.width};
  check_pixel_count(size, name);
  page.req_orientation = page.orientation;  // It can flip, but not transpose.
  // It would round 16 bits, where Pillow keeps the high byte.
  for (int value = 0; page.Bitdepth16To8 != nullptr && value <= 0xFFFF; ++value)
    page.Bitdepth16To8[value] = value >> 8;
  std::vector<std::uint32_t> pixels(size.height * size.width);
  const bool decoded = TIFFRGBAImageGet(&page, pixels.data(), page.width, page.height) != 0;
  source.overrun |= !decoded && has_pixels_beyond(tiff.get(), bytes.size());
  require(decoded);

  Image image(size, 3);
  const std::uint32_t* pixel = pixels.data();
  for (std::int64_t y = 0; y < size.height; ++y) {
    std::uint8_t* to = image.row(y);
    for (std::int64_t x = 0; x < size.width; ++x, ++pixel) {
      for (const std::uint32_t value : {TIFFGetR(*pixel), TIFFGetG(*pixel), TIFFGetB(*pixel)})
        *to++ = colour(value, TIFFGetA(*pixel), samples);
    }
  }
  return chosen_part(std::move(image), Orientation::from_code(page.orientation), choose);
}

}  // namespace bitgauge::data
