// What a fuzz target is, and what the targets share.
#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string_view>

namespace bitgauge::fuzz {

/// Each target defines this. It returns if the reader accepts `bytes`, and throws Error if it refuses them.
/// Anything else is a bug.
void run(std::string_view bytes);

/// Aborts unless the reader has kept `promise`.
void require(bool kept, std::string_view promise);

/// A folder that lasts as long as the process.
const std::filesystem::path& scratch();
/// Puts `bytes` in the scratch folder, and returns the path.
std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes);

/// Tries every way of reading. If all are refused, throws the first refusal.
void try_each(std::initializer_list<std::function<void()>> ways);

}  // namespace bitgauge::fuzz
