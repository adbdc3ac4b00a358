// A float model and its INT8 form as one graph, so that they run in step and no activation has to be kept.
#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace bitgauge::graph {

/// Meet(exact, rounded) -> (exact, rounded). It stands in the path of both, so neither model can run ahead.
inline constexpr const char* meeting_domain = "bitgauge.twin";
inline constexpr const char* meeting_op = "Meet";
inline constexpr const char* meeting_attribute = "index";

/// Meeting i joins the two forms of `tensors[i]`, if nodes of both models give it. The three files must be in
/// one folder, as external data stays where it is.
void write_twin(const std::filesystem::path& exact, const std::filesystem::path& rounded,
                std::span<const std::string> tensors, const std::filesystem::path& twin);

}  // namespace bitgauge::graph
