#pragma once

#include <span>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"
#include "operators/kernels/chain.h"

namespace bitgauge::operators {

/// The first part of an operator. It reads contiguous tensors with their channels last, and hands its result
/// to a chain tile by tile, so that the result never has to be in memory. Several threads may run it at once.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Throws Error for inputs that it cannot take.
  virtual Dims result_shape(std::span<const TensorView> inputs) const = 0;
  /// `shape` is that of the result, which is not empty.
  virtual void run(std::span<const TensorView> inputs, const Dims& shape, const Sink& sink,
                   const Executor& executor) const = 0;
};

}  // namespace bitgauge::operators
