#include <png.h>

#include <new>

#include "data/images/codecs/decoder.h"

namespace bitgauge::data {
namespace {

[[noreturn]] void on_error(png_structp png, png_const_charp cause) {
  static_cast<ErrorTrap*>(png_get_error_ptr(png))->escape(cause);
}

void on_read(png_structp png, png_bytep to, std::size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.size() < count) static_cast<ErrorTrap*>(png_get_error_ptr(png))->escape(truncated);
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(to), count));
}

struct Reader {
  Reader() = default;
  Reader(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = nullptr;
  png_infop info = nullptr;
};

Orientation orientation_of(const Reader& reader) {
  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(reader.png, reader.info, &size, &exif) == 0) return {};
  return Orientation::from_exif({reinterpret_cast<const char*>(exif), size});
}

}  // namespace

Image decode_png(std::string_view bytes, const std::string& name, const ChooseRegion& choose) {
  ErrorTrap trap(name, "PNG");
  Reader reader;
  trap.run([&] {
    reader.png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, &trap, on_error, [](png_structp, png_const_charp) {});
    reader.info = png_create_info_struct(reader.png);
    if (reader.info == nullptr) throw std::bad_alloc();
    png_set_read_fn(reader.png, &bytes, on_read);
    // Compressed text and colour profiles change no pixel, and can expand without bound.
    constexpr auto unused_chunks = std::to_array("zTXt\0iTXt\0tEXt\0iCCP");
    png_set_keep_unknown_chunks(reader.png, PNG_HANDLE_CHUNK_NEVER,
                                reinterpret_cast<png_const_bytep>(unused_chunks.data()), 4);
    png_set_user_limits(reader.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // We state our own.
    png_read_info(reader.png, reader.info);
  });
  const Size size{png_get_image_height(reader.png, reader.info),
                  png_get_image_width(reader.png, reader.info)};
  check_pixel_count(size, name);

  int passes = 1;
  trap.run([&] {
    png_set_expand(reader.png);
    png_set_strip_16(reader.png);
    png_set_strip_alpha(reader.png);
    passes = png_set_interlace_handling(reader.png);
    png_read_update_info(reader.png, reader.info);
  });
  // Each row is predicted from the one above, and the orientation may follow the pixels: decode it all.
  Image image(size, png_get_channels(reader.png, reader.info));
  trap.run([&] {
    for (int pass = 0; pass < passes; ++pass) {
      for (std::int64_t y = 0; y < size.height; ++y) png_read_row(reader.png, image.row(y), nullptr);
    }
    png_read_end(reader.png, reader.info);
  });
  return chosen_part(std::move(image), orientation_of(reader), choose);
}

}  // namespace bitgauge::data
