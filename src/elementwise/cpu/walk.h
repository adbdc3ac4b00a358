#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/strided_loop.h"
#include "elementwise/cpu/kernel.h"
#include "elementwise/streams.h"

namespace bitgauge::elementwise {

/// Feeds tensors of any strides to a kernel. Contiguous stretches go to it as they are; the rest passes
/// through small buffers on the stack.
class Walk {
 public:
  /// `streams` must outlive the walk. This compiles the kernel if it is new.
  Walk(KernelCache& kernels, DType arithmetic, const Dims& shape, std::span<const Stream> streams);

  /// Computes positions [begin, end). Several threads may do so at once, unless there are totals to add to.
  void run(std::int64_t begin, std::int64_t end) const;

 private:
  enum class Route : std::uint8_t { direct, number, buffered };
  /// Moves `count` elements between a buffer and a tensor.
  using Copy = void (*)(void* buffer, std::byte* tensor, std::int64_t stride, std::int64_t count);
  struct Plan {
    Route route;
    Copy copy;
    std::int64_t stride;
    std::int64_t element_bytes;
  };
  struct Scratch;

  Route route_of(int operand, const Dims& shape, const Dims& leader) const;
  void run_by_rows(Scratch& scratch, std::int64_t begin, std::int64_t end) const;
  void run_across_rows(Scratch& scratch, std::int64_t begin, std::int64_t end) const;
  void transfer(Scratch& scratch, bool reading, std::span<const std::int64_t> offsets, std::int64_t skip,
                std::int64_t at, std::int64_t count) const;
  void call(Scratch& scratch, std::int64_t count) const;

  std::span<const Stream> streams_;
  StridedLoop loop_;  // Operand 0 sets the order; stream k is operand k + 1.
  bool by_rows_;
  bool buffered_ = false;
  std::int64_t arithmetic_bytes_;
  std::int64_t block_;
  std::vector<Plan> plans_;
  const Kernel* kernel_ = nullptr;
};

}  // namespace bitgauge::elementwise
