// Long lists of small numbers as text: bytes, deflated by zlib, in hexadecimal.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bitgauge::recipe {

std::string pack(std::span<const std::int8_t> numbers);
/// Nothing unless the text holds exactly `count` numbers.
std::optional<std::vector<std::int8_t>> unpack(std::string_view text, std::uint64_t count);

}  // namespace bitgauge::recipe
