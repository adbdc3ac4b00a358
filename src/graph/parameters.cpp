#include "graph/parameters.h"

#include <algorithm>
#include <cmath>

namespace bitgauge::graph {

ActivationParameters ActivationParameters::covering(const Range& range, bool symmetric) {
  const double scale = std::max((range.max - range.min) / (symmetric ? 254 : 255), least_scale);
  return {static_cast<float>(scale), symmetric ? 128 : static_cast<int>(std::nearbyint(-range.min / scale))};
}

int ActivationParameters::quantize(float value) const {
  return static_cast<int>(std::clamp<float>(std::nearbyint(value / scale) + zero_point, lowest, highest));
}

}  // namespace bitgauge::graph
