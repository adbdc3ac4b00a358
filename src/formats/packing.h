// Single numbers in the bytes of a weight.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace bitgauge::formats {

inline float float_at(std::string_view weight, std::int64_t position) {
  float value = 0;
  std::memcpy(&value, weight.data() + position * sizeof value, sizeof value);
  return value;
}

/// Writes a level into a row that started as zeros, low bits first. `bits` divides 8.
inline void put_level(char* row, std::int64_t index, int bits, float level) {
  const std::int64_t bit = index * bits;
  row[bit / 8] = static_cast<char>(row[bit / 8] | static_cast<int>(level) << bit % 8);
}

}  // namespace bitgauge::formats
