#include "recipe/packed.h"

#include <fmt/ranges.h>
#include <zlib.h>

#include <charconv>
#include <new>

namespace bitgauge::recipe {

std::string pack(std::span<const std::int8_t> numbers) {
  uLongf size = compressBound(numbers.size());
  std::vector<Bytef> bytes(size);
  if (compress2(bytes.data(), &size, reinterpret_cast<const Bytef*>(numbers.data()), numbers.size(),
                Z_BEST_SPEED) != Z_OK)
    throw std::bad_alloc();
  return fmt::format("{:02x}", fmt::join(std::span(bytes).first(size), ""));
}

std::optional<std::vector<std::int8_t>> unpack(std::string_view text, std::uint64_t count) {
  constexpr std::uint64_t most_inflation = 1032;
  std::vector<Bytef> bytes(text.size() / 2);
  if (text.size() % 2 != 0 || count > most_inflation * bytes.size()) return std::nullopt;
  for (const char* digits = text.data(); Bytef& byte : bytes) {
    if (std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) return std::nullopt;
    digits += 2;
  }
  std::vector<std::int8_t> numbers(count);
  uLongf size = count;
  if (uncompress(reinterpret_cast<Bytef*>(numbers.data()), &size, bytes.data(), bytes.size()) != Z_OK ||
      size != count)
    return std::nullopt;
  return numbers;
}

}  // namespace bitgauge::recipe
