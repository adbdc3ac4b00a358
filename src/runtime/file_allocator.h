// Memory for ONNX Runtime's packed weights that the system can drop and read again, as it can mapped ones.
#pragma once

#include <cstdint>

namespace bitgauge::runtime {

/// Whether a session with `Weights::packed_in_files` can be opened for a model of so many bytes. Call it
/// first: it gives ONNX Runtime the allocator that such sessions use.
bool prepare_files_for_weights(std::int64_t bytes);

}  // namespace bitgauge::runtime
