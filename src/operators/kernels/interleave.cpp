#include "operators/kernels/interleave.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/kernels/interleave.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bitgauge::operators::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
void interleave_as(const std::byte* first, std::int64_t channels, std::int64_t plane, std::int64_t count,
                   std::byte* result) {
  const hn::CappedTag<T, 16> d;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  const auto* from = reinterpret_cast<const T*>(first);
  auto* const to = reinterpret_cast<T*>(result);
  std::int64_t x = 0;
  for (; channels == 3 && x + lanes <= count; x += lanes) {
    hn::StoreInterleaved3(hn::LoadU(d, from + x), hn::LoadU(d, from + plane + x),
                          hn::LoadU(d, from + 2 * plane + x), d, to + 3 * x);
  }
  for (; x < count; ++x) {
    for (std::int64_t channel = 0; channel < channels; ++channel)
      to[x * channels + channel] = from[channel * plane + x];
  }
}

void interleave_planes(DType type, const std::byte* first, std::int64_t channels, std::int64_t plane,
                       std::int64_t count, std::byte* to) {
  (type == DType::float32 ? interleave_as<float> : interleave_as<std::uint8_t>)(first, channels, plane, count,
                                                                                to);
}

}  // namespace
}  // namespace bitgauge::operators::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge::operators {

HWY_EXPORT(interleave_planes);

void interleave(DType type, const std::byte* first, std::int64_t channels, std::int64_t plane,
                std::int64_t count, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(interleave_planes)(type, first, channels, plane, count, to);
}

}  // namespace bitgauge::operators
#endif
