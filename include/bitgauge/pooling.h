// Adaptive average pooling over the last one, two or three axes of a [N, C, ...] or [C, ...] tensor.
//
// Along an axis of length I that is pooled to length O, output o is the mean of the inputs from floor(o·I/O)
// up to, not including, ceil((o+1)·I/O). Sums are taken in float32 or wider and rounded once, and no bit of a
// result depends on the number of threads. Tensors on a GPU need a CudaExecutor, from bitgauge/cuda.h.
//
// Both tensors of a call are float64, or else each is float16, bfloat16 or float32. They must not overlap.
// Any strides work; it is fastest when both are contiguous or both channels-last.
#pragma once

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"

namespace bitgauge {

/// Pools the last `axes` axes of `input` to the lengths that `output` has.
void adaptive_average_pool(const TensorView& input, const MutableTensorView& output, int axes,
                           const Executor& executor = serial_executor());

/// Overwrites `input_gradient`, which has the shape of the input that was pooled.
void adaptive_average_pool_backward(const TensorView& output_gradient,
                                    const MutableTensorView& input_gradient, int axes,
                                    const Executor& executor = serial_executor());

}  // namespace bitgauge
