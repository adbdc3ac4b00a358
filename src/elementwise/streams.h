// A call's arguments and results in the one form from which both targets plan their loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "bitgauge/elementwise.h"
#include "core/strided_loop.h"

namespace bitgauge::elementwise {

/// An argument or result, with a stride for each axis of the whole computation.
struct Stream {
  enum class Role : std::uint8_t {
    read,
    write,
    add,  ///< Into float64 totals.
  };

  Role role;
  DType dtype;
  std::byte* data;
  Dims strides;
};

/// The strides whose memory order is best to walk in: those of a tensor that is not broadcast, results first.
Dims leading_strides(const Dims& shape, std::span<const Stream> streams);

Stream stream_of(Stream::Role role, const TensorView& tensor, const Dims& shape);

/// The arguments, then the results, of a computation of `shape`. A number's stream points into `arguments`.
std::vector<Stream> streams_of(const Dims& shape, const std::vector<Argument>& arguments,
                               const std::vector<MutableTensorView>& results);

/// Operand 0 of the loop sets its order, and stream k is operand k + 1.
StridedLoop loop_over(const Dims& shape, std::span<const Stream> streams);

}  // namespace bitgauge::elementwise
