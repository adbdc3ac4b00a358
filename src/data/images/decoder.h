// From the bytes of an image file to pixels.
#pragma once

#include <array>
#include <csetjmp>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "core/fail.h"
#include "data/images/image.h"
#include "data/images/orientation.h"

namespace bitgauge::data {

/// Given the size of an upright image, says which part of it is needed.
using ChooseRegion = std::function<Region(Size upright)>;

/// The chosen part of a JPEG or PNG file, upright, with one channel or three.
Image decode_image(const std::filesystem::path& path, const ChooseRegion& choose);

// The rest is for the decoders. `name` is quoted already.

Image decode_jpeg(std::string_view bytes, const std::string& name, const ChooseRegion& choose);
Image decode_png(std::string_view bytes, const std::string& name, const ChooseRegion& choose);

void check_pixel_count(Size size, const std::string& name);

/// libjpeg and libpng report an error through a callback that must not return, and an exception may not cross
/// their frames. The callback calls `escape`, which makes the enclosing `run` throw.
class ErrorTrap {
 public:
  ErrorTrap(const std::string& name, const char* format) : name_(name), format_(format) {}

  /// `calls` must hold nothing that has a destructor.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(jump_) != 0)
      fail("cannot decode the {} image {}: {}", format_, name_, printable(cause_.data()));
    calls();
  }

  [[noreturn]] void escape(std::string_view cause) {
    cause_[cause.copy(cause_.data(), cause_.size() - 1)] = '\0';
    std::longjmp(jump_, 1);
  }

  static constexpr std::string_view truncated = "the file is truncated";

 private:
  const std::string& name_;
  const char* format_;
  std::jmp_buf jump_{};
  std::array<char, 256> cause_{};
};

}  // namespace bitgauge::data
