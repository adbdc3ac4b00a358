#pragma once

#include <string>

#include "bitgauge/profile.h"
#include "core/names.h"

namespace bitgauge {

template <>
inline constexpr auto names_of<Arithmetic> =
    std::to_array<std::string_view>({"float", "int8", "conversion", "indices"});

namespace report {

inline std::string device_text(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : "cuda:" + std::to_string(device.index);
}

}  // namespace report
}  // namespace bitgauge
