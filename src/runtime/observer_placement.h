// Putting observer operators into a graph without losing ONNX Runtime's fusions or keeping activations alive.
#pragma once

#include <span>
#include <string>

#include "ir/model.h"
#include "runtime/watch.h"

namespace bitgauge::runtime {

/// Observe(through, seen) -> through. It counts `seen` into the observer whose number is its attribute.
inline constexpr const char* observer_domain = "bitgauge";
inline constexpr const char* observer_op = "Observe";
/// Set to 1 where `seen` is in ONNX Runtime's blocked layout.
inline constexpr const char* blocked_attribute = "blocked";

/// Observer i stands in the path of `watches[i]`, where it keeps the nodes around it from being fused.
/// In a model with a Scan it stands beside that path.
void add_observers_in_line(ir::Model& model, std::span<const Watch> watches);

/// For a model with one graph, there is a faster way in two steps. First the observers see their tensors from
/// a side branch, which leaves the optimiser a free hand. They all stand in one branch, since each of the
/// optimiser's passes takes time with the square of the loose ends.
void add_observers_aside(ir::Model& model, std::span<const Watch> watches);

/// Then, in the graph that ONNX Runtime has optimised, each moves into the path of the tensor it sees. The
/// runtime would run the branch last, and keep every activation until then.
void move_observers_in_line(ir::Model& optimised, std::span<const Watch> watches);

/// A model that takes a tensor of [1, `probe_channels`, 1, 2] out of the blocked layout. How wide the blocks
/// are depends on the processor, and only what this model gives can tell.
ir::Model block_probe();
inline constexpr int probe_channels = 64;

}  // namespace bitgauge::runtime
