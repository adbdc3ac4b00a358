// The system's folder for temporary files, and what to say when it is full.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <system_error>

namespace bitgauge {

/// TMPDIR, or else /tmp.
std::filesystem::path temporary_folder();

/// Throws Error for a write to that folder that failed with `cause`. `job` completes "cannot", as in "keep
/// the samples", and needs at least `bytes` there.
[[noreturn]] void fail_for_temporary_room(std::string_view job, std::int64_t bytes, std::error_code cause);

}  // namespace bitgauge
