#include <mpg123.h>

#include <algorithm>

#include "data/sound/codec.h"

namespace bitgauge::data {
namespace {

using Handle = std::unique_ptr<mpg123_handle, decltype(&mpg123_delete)>;

class Mpg123 final : public Codec {
 public:
  Mpg123(Handle handle, long rate, int channels)
      : handle_(std::move(handle)), rate_(rate), channels_(channels) {}

  std::int64_t rate() const override { return rate_; }
  int channels() const override { return channels_; }
  std::optional<std::int64_t> frames() override {
    if (mpg123_scan(handle_.get()) != MPG123_OK) return std::nullopt;
    return std::max<std::int64_t>(mpg123_length(handle_.get()), 0);
  }
  bool seek(std::int64_t frame) override { return mpg123_seek(handle_.get(), frame, SEEK_SET) == frame; }
  std::int64_t decode(std::span<float> to) override {
    std::size_t bytes = 0;
    const int status = mpg123_read(handle_.get(), to.data(), to.size_bytes(), &bytes);
    if (status == MPG123_NEW_FORMAT) return -1;
    return static_cast<std::int64_t>(bytes / sizeof(float)) / channels_;
  }

 private:
  Handle handle_;
  long rate_;
  int channels_;
};

}  // namespace

std::unique_ptr<Codec> open_with_mpg123(const std::filesystem::path& path) {
  Handle handle(mpg123_new(nullptr, nullptr), mpg123_delete);
  constexpr long flags = MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_GAPLESS | MPG123_SKIP_ID3V2;
  long rate = 0;
  int channels = 0;
  int encoding = 0;
  const bool opened = handle && mpg123_param(handle.get(), MPG123_ADD_FLAGS, flags, 0) == MPG123_OK &&
                      mpg123_open(handle.get(), path.c_str()) == MPG123_OK &&
                      mpg123_getformat(handle.get(), &rate, &channels, &encoding) == MPG123_OK &&
                      encoding == MPG123_ENC_FLOAT_32;
  return opened ? std::make_unique<Mpg123>(std::move(handle), rate, channels) : nullptr;
}

}  // namespace bitgauge::data
