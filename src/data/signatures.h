// How the formats of arrays begin. Those of images are in images/decoder.cpp.
#pragma once

#include <string_view>

namespace bitgauge::data::signature {

constexpr std::string_view npy = "\x93NUMPY";
constexpr std::string_view zip = "PK";
/// This many bytes tell all the formats that we read apart.
constexpr int longest = 32;

}  // namespace bitgauge::data::signature
