// Eight-bit pixels in memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

namespace bitgauge::data {

struct Size {
  std::int64_t height = 0;
  std::int64_t width = 0;

  bool operator==(const Size&) const = default;
};

/// Some consecutive rows, or columns.
struct Interval {
  std::int64_t first = 0;
  std::int64_t count = 0;

  std::int64_t end() const { return first + count; }
};

struct Region {
  Interval rows;
  Interval columns;
};

/// Rows of interleaved channels: grey, or red, green and blue.
class Image {
 public:
  /// Vector code may read and write this many bytes past the end of any row.
  static constexpr std::int64_t slack = 64;

  Image() = default;
  /// The pixels start out uninitialised.
  Image(Size size, int channels)
      : size_(size),
        channels_(channels),
        stride_(size.width * channels + slack),
        memory_(std::make_unique_for_overwrite<std::uint8_t[]>(stride_ * size.height)) {}

  Size size() const { return size_; }
  int channels() const { return channels_; }
  std::int64_t stride() const { return stride_; }
  std::uint8_t* row(std::int64_t y) { return memory_.get() + offset_ + y * stride_; }
  const std::uint8_t* row(std::int64_t y) const { return memory_.get() + offset_ + y * stride_; }

  void fill(std::uint8_t value) {
    for (std::int64_t y = 0; y < size_.height; ++y) std::fill_n(row(y), size_.width * channels_, value);
  }

  /// Keeps only `region`, without copying.
  void crop(const Region& region) {
    offset_ += region.rows.first * stride_ + region.columns.first * channels_;
    size_ = {region.rows.count, region.columns.count};
  }

 private:
  Size size_;
  int channels_ = 0;
  std::int64_t stride_ = 0;
  std::int64_t offset_ = 0;
  std::unique_ptr<std::uint8_t[]> memory_;
};

}  // namespace bitgauge::data
