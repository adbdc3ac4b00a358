// How each format that we read begins.
#pragma once

#include <string_view>

namespace bitgauge::data::signature {

constexpr std::string_view jpeg = "\xFF\xD8\xFF";
constexpr std::string_view png = "\x89PNG\r\n\x1A\n";
constexpr std::string_view npy = "\x93NUMPY";
constexpr std::string_view zip = "PK";
constexpr int longest = 8;

}  // namespace bitgauge::data::signature
