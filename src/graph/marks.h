// Putting observer operators into a graph without losing ONNX Runtime's fusions or keeping activations alive.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "graph/model.h"
#include "graph/watch.h"

namespace bitgauge::graph {

/// Observe(through, seen) -> through. It counts `seen` into the observer whose number is its attribute.
inline constexpr const char* observer_domain = "bitgauge";
inline constexpr const char* observer_op = "Observe";
inline constexpr const char* observer_attribute = "index";
/// Set to 1 where `seen` is in ONNX Runtime's blocked layout.
inline constexpr const char* blocked_attribute = "blocked";

/// Step one: observer i sees `watches[i]` from a side branch, which leaves the optimiser a free hand. They
/// all stand in one branch, since each of the optimiser's passes takes time with the square of the loose
/// ends.
void add_marks(Model& model, std::span<const Watch> watches);

/// Step two, on the file in which ONNX Runtime saved the optimised graph. It would run the branch last and
/// keep every activation until then, so each observer moves into the path of the tensor it sees.
void thread_marks(const std::filesystem::path& optimised, std::span<const Watch> watches);

/// Writes a model that takes a tensor of [1, `probe_channels`, 1, 2] out of the blocked layout. How wide the
/// blocks are depends on the processor, and only what this model gives can tell.
void write_block_probe(const std::filesystem::path& path);
inline constexpr int probe_channels = 64;

}  // namespace bitgauge::graph
