// The second launch that extremes take.
#pragma once

#include <cstdint>

#include "device/skeletons.h"
#include "kernels/cuda/extremes.h"

namespace bitgauge::kernels {

template <class Use>
struct MergeParts {
  using Value = Extremes;
  const Extremes* found;
  std::int64_t parts;
  Use use;

  BITGAUGE_HOST_DEVICE Extremes gather(std::int64_t channel, int lane, int lanes) const {
    Extremes all;
    for (std::int64_t part = lane; part < parts; part += lanes) all.merge(found[channel * parts + part]);
    return all;
  }
  BITGAUGE_HOST_DEVICE Extremes combine(Extremes all, const Extremes& other) const {
    all.merge(other);
    return all;
  }
  BITGAUGE_HOST_DEVICE void finish(std::int64_t channel, const Extremes& all) const {
    // Adding +0 leaves only one zero.
    use(channel, Extremes{all.min + 0.0, all.max + 0.0, all.non_finite});
  }
};

/// Calls `use(channel, extremes)` on the device, on one thread for each channel.
template <class Use>
void merge_parts(const device::Queue& queue, const PartialExtremes& partial, const Use& use) {
  device::reduce(queue, {partial.channels, partial.parts},
                 MergeParts<Use>{partial.found.get(), partial.parts, use});
}

}  // namespace bitgauge::kernels
