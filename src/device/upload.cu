#include <algorithm>
#include <array>

#include "device/skeletons.h"
#include "device/upload.h"

namespace bitgauge::device {
namespace {

struct Deliver {
  std::byte* to;
  std::int64_t count;
  std::array<std::byte, 4000> bytes;

  BITGAUGE_HOST_DEVICE void operator()(std::int64_t thread, std::int64_t threads) const {
    for (std::int64_t i = thread; i < count; i += threads) to[i] = bytes[i];
  }
};

}  // namespace

void upload_bytes(const Queue& queue, void* to, std::span<const std::byte> from) {
  Deliver piece{static_cast<std::byte*>(to), 0, {}};
  // Fresh counters are the only large arrays that come here.
  if (std::all_of(from.begin(), from.end(), [](std::byte each) { return each == std::byte{0}; })) {
    return queue.clear(piece.to, std::ssize(from));
  }
  for (; !from.empty(); from = from.subspan(piece.count), piece.to += piece.count) {
    piece.count = static_cast<std::int64_t>(std::min(from.size(), piece.bytes.size()));
    std::copy_n(from.begin(), piece.count, piece.bytes.begin());
    map(queue, piece.count, piece);
  }
}

}  // namespace bitgauge::device
