// From the bytes of an image file to pixels.
#pragma once

#include <array>
#include <csetjmp>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "core/fail.h"
#include "data/images/codecs/orientation.h"
#include "data/images/image.h"

namespace bitgauge::data {

/// Given the size of an upright image, says which part of it is needed.
using ChooseRegion = std::function<Region(Size upright)>;

/// Whether a file that begins with `start`, its first 32 bytes, is a JPEG, PNG, WebP, BMP, TIFF or GIF image.
/// One that ends inside its signature counts if it has an image's suffix, such as ".jpg": it is truncated,
/// not stray.
bool is_image(std::string_view start, std::string_view lower_case_suffix);

/// The chosen part of an image's first frame or page, upright, with one channel or three.
Image decode_image(const std::filesystem::path& path, const ChooseRegion& choose);

// The rest is for the decoders. `name` is quoted already.

Image decode_jpeg(std::string_view bytes, const std::string& name, const ChooseRegion& choose);
Image decode_png(std::string_view bytes, const std::string& name, const ChooseRegion& choose);
Image decode_webp(std::string_view bytes, const std::string& name, const ChooseRegion& choose);
Image decode_bmp(std::string_view bytes, const std::string& name, const ChooseRegion& choose);
Image decode_tiff(std::string_view bytes, const std::string& name, const ChooseRegion& choose);
Image decode_gif(std::string_view bytes, const std::string& name, const ChooseRegion& choose);

constexpr std::string_view truncated = "the file is truncated";

[[noreturn]] void refuse_image(std::string_view format, const std::string& name, std::string_view cause);
void check_pixel_count(Size size, const std::string& name);
/// For a decoder that can only decode the whole image.
Image chosen_part(Image whole, const Orientation& orientation, const ChooseRegion& choose);

/// The number in up to four bytes.
inline std::uint32_t little_endian(std::string_view bytes) {
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    value |= std::uint32_t{static_cast<std::uint8_t>(bytes[i])} << 8 * i;
  return value;
}

/// libjpeg and libpng report an error through a callback that must not return, and an exception may not cross
/// their frames. The callback calls `escape`, which makes the enclosing `run` throw.
class ErrorTrap {
 public:
  ErrorTrap(const std::string& name, const char* format) : name_(name), format_(format) {}

  /// `calls` must hold nothing that has a destructor.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(jump_) != 0) refuse_image(format_, name_, cause_.data());
    calls();
  }

  [[noreturn]] void escape(std::string_view cause) {
    cause_[cause.copy(cause_.data(), cause_.size() - 1)] = '\0';
    std::longjmp(jump_, 1);
  }

 private:
  const std::string& name_;
  const char* format_;
  std::jmp_buf jump_{};
  std::array<char, 256> cause_{};
};

}  // namespace bitgauge::data
