// Putting observer operators into a graph without losing ONNX Runtime's fusions or keeping activations alive.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "graph/model.h"

namespace bitgauge::graph {

/// Observe(through, seen) -> through. It counts `seen` into the observer whose number is its attribute.
inline constexpr const char* observer_domain = "bitgauge";
inline constexpr const char* observer_op = "Observe";
inline constexpr const char* observer_attribute = "index";

/// Step one: observer i hangs off `tensors[i]` as a side branch, which leaves the optimiser a free hand.
void add_marks(Model& model, std::span<const std::string> tensors);

/// Step two, on the file in which ONNX Runtime saved the optimised graph. It would run side branches last and
/// keep every activation until then, so each observer moves into the path of the tensor it sees.
void thread_marks(const std::filesystem::path& optimised);

}  // namespace bitgauge::graph
