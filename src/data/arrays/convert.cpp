#include "data/arrays/convert.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <utility>

#include "core/dispatch.h"
#include "core/fail.h"

namespace bitgauge::data {
namespace {

/// Values pass through float64 or int64 in runs of this length, which takes two loops for each type and not
/// one for each pair of types.
constexpr std::size_t run_length = 512;

template <class Value>
[[noreturn]] void refuse(Value value, const InputSpec& input, const std::string& source) {
  fail<ValueError>("input {} is {}, which cannot hold the value {} from {}", quote(input.name),
                   name_of(input.dtype), value, source);
}

template <class To, class Wide>
void narrow(std::span<const Wide> values, To* to, const InputSpec& input, const std::string& source) {
  for (const Wide value : values) {
    if constexpr (!std::is_integral_v<To>) {
      *to = static_cast<To>(static_cast<Accumulate<To>>(value));
      const double stored = static_cast<Accumulate<To>>(*to);
      const auto wanted = static_cast<double>(value);
      if (std::is_integral_v<Wide> ? stored != wanted : std::isinf(stored) && !std::isinf(wanted)) {
        refuse(value, input, source);
      }
    } else if constexpr (std::is_integral_v<Wide>) {
      if (!std::in_range<To>(value) || (input.dtype == DType::boolean && value > 1))
        refuse(value, input, source);
      *to = static_cast<To>(value);
    }
    ++to;
  }
}

template <class Wide>
void store(std::span<const Wide> values, std::byte* to, const InputSpec& input, const std::string& source) {
  dispatch_any(input.dtype, [&]<class To>(std::type_identity<To>) {
    narrow(values, reinterpret_cast<To*>(to), input, source);
  });
}

template <class From>
void convert_from(std::span<const std::byte> bytes, const InputSpec& input, std::byte* to,
                  const std::string& source) {
  using Wide = std::conditional_t<std::is_integral_v<From>, std::int64_t, double>;
  std::array<Wide, run_length> run;
  while (!bytes.empty()) {
    const std::size_t count = std::min(run_length, bytes.size() / sizeof(From));
    for (std::size_t i = 0; i < count; ++i) {
      From value;
      std::memcpy(&value, bytes.data() + i * sizeof(From), sizeof(From));
      if constexpr (std::is_integral_v<From>) {
        if (!std::in_range<Wide>(value)) refuse(value, input, source);
        run[i] = value;  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
      } else {
        run[i] = static_cast<Accumulate<From>>(value);
      }
    }
    store<Wide>(std::span(run).first(count), to, input, source);
    bytes = bytes.subspan(count * sizeof(From));
    to += count * size_of(input.dtype);
  }
}

std::u32string code_points(std::span<const std::byte> text, DType from, const std::string& source) {
  if (from == DType::uint8) {
    const std::u8string_view bytes(reinterpret_cast<const char8_t*>(text.data()), text.size());
    try {
      return std::filesystem::path(bytes).u32string();  // The standard library's one lasting way from UTF-8.
    } catch (const std::filesystem::filesystem_error&) {
      fail<ValueError>("{} holds bytes that are not UTF-8; decode them with numpy.char.decode", source);
    }
  }
  std::u32string points(text.size() / sizeof(char32_t), 0);
  std::memcpy(points.data(), text.data(), text.size());
  for (const std::uint32_t point : points) {
    const bool is_surrogate = point >= 0xD800 && point <= 0xDFFF;
    if (is_surrogate || point > 0x10FFFF) {
      fail<ValueError>("{} holds a string with U+{:X}, which is not a Unicode character", source, point);
    }
  }
  return points;
}

}  // namespace

void check_convertible(const NpyHeader& saved, const InputSpec& input, const std::string& source) {
  const DType from = saved.dtype;
  if (input.is_text && !saved.text_width) {
    fail<TypeError>(
        "input {} needs strings, but {} holds {}; save the text itself, as numpy.array(texts, str)",
        quote(input.name), source, name_of(from));
  }
  if (saved.text_width && !input.is_text) {
    fail<TypeError>(
        "input {} needs {}, but {} holds strings; turn them into the numbers that the model takes",
        quote(input.name), name_of(input.dtype), source);
  }
  if (is_float(from) && !is_float(input.dtype)) {
    fail<TypeError>("input {} needs {}, but {} holds {}, which would lose its fractions; save it as {}",
                    quote(input.name), name_of(input.dtype), source, name_of(from), name_of(input.dtype));
  }
  // Bytes are nearly always pixels that still need scaling. Passed on as they are, they would calibrate
  // without complaint, to ranges a hundred times too wide.
  if (from == DType::uint8 && is_float(input.dtype)) {
    fail<TypeError>(
        "input {} needs {}, but {} holds uint8, which looks like raw pixels; scale and normalise them as the "
        "model expects and save them as floats, or give a folder of the images",
        quote(input.name), name_of(input.dtype), source);
  }
}

void convert(std::span<const std::byte> values, DType from, const InputSpec& input, std::byte* to,
             const std::string& source) {
  if (from == input.dtype && from != DType::boolean) {
    std::ranges::copy(values, to);
    return;
  }
  dispatch_any(from,
               [&]<class From>(std::type_identity<From>) { convert_from<From>(values, input, to, source); });
}

void convert_text(std::span<const std::byte> text, DType from, std::span<std::byte> to,
                  const std::string& source) {
  const std::u32string points = code_points(text, from, source);
  const auto end = std::ranges::copy(std::as_bytes(std::span(points)), to.begin()).out;
  std::fill(end, to.end(), std::byte{0});
}

void swap_byte_order(std::span<std::byte> values, DType dtype) {
  const std::size_t size = size_of(dtype);
  for (std::size_t at = 0; at < values.size(); at += size) std::ranges::reverse(values.subspan(at, size));
}

}  // namespace bitgauge::data
