// A recipe as text. docs/reference/recipe.md is the specification, and a promise: every later release reads
// it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "recipe/recipe.h"

namespace bitgauge::recipe {

inline constexpr int version = 1;
inline constexpr std::int64_t most_bytes = std::int64_t{1} << 30;

/// Every number reads back as it was. Throws Error if a name is not UTF-8, or the text too long.
std::string to_json(const Recipe& recipe);
/// `origin` is what messages call the text.
Recipe from_json(std::string_view text, const std::string& origin);

}  // namespace bitgauge::recipe
