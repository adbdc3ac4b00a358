#include "formats/parameters.h"

#include <algorithm>
#include <cmath>

namespace bitgauge::formats {

ActivationParameters ActivationParameters::covering(const Range& range, const Format& format) {
  const double scale = std::max((range.max - range.min) / (format.levels() - 1), least_scale);
  return {static_cast<float>(scale),
          format.symmetric ? 128 : static_cast<int>(std::nearbyint(-range.min / scale))};
}

int ActivationParameters::quantize(float value) const {
  return static_cast<int>(std::clamp<float>(std::nearbyint(value / scale) + zero_point, lowest, highest));
}

}  // namespace bitgauge::formats
