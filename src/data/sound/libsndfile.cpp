#include <sndfile.h>

#include <mutex>

#include "data/sound/codec.h"

namespace bitgauge::data {
namespace {

using Handle = std::unique_ptr<SNDFILE, decltype(&sf_close)>;

class Libsndfile final : public Codec {
 public:
  Libsndfile(Handle handle, const SF_INFO& info) : handle_(std::move(handle)), info_(info) {}

  std::int64_t rate() const override { return info_.samplerate; }
  int channels() const override { return info_.channels; }
  std::optional<std::int64_t> frames() override {
    return info_.frames == SF_COUNT_MAX ? std::nullopt : std::optional<std::int64_t>(info_.frames);
  }
  bool seek(std::int64_t frame) override { return sf_seek(handle_.get(), frame, SEEK_SET) == frame; }
  std::int64_t decode(std::span<float> to) override {
    const sf_count_t count = sf_readf_float(handle_.get(), to.data(), std::ssize(to) / info_.channels);
    return sf_error(handle_.get()) == SF_ERR_NO_ERROR ? count : -1;
  }

 private:
  Handle handle_;
  SF_INFO info_;
};

}  // namespace

std::unique_ptr<Codec> open_with_libsndfile(const std::filesystem::path& path) {
  // Opening writes to global variables.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  SF_INFO info{};
  // It would take "-" for the standard input.
  Handle handle(sf_open(std::filesystem::absolute(path).c_str(), SFM_READ, &info), sf_close);
  return handle ? std::make_unique<Libsndfile>(std::move(handle), info) : nullptr;
}

}  // namespace bitgauge::data
