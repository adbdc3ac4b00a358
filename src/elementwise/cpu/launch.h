#pragma once

#include <span>
#include <vector>

#include "elementwise/cpu/walk.h"

namespace bitgauge::elementwise {

/// Function::run, for arguments and results that have been checked.
void launch(KernelCache& kernels, const ResultType& type, const std::vector<Argument>& arguments,
            const std::vector<MutableTensorView>& results, const Executor& executor);

/// The part of `launch` for when some streams have the role `add`. Here those are still the results
/// themselves, of any float type, with a stride of 0 along the axes to sum over.
void launch_with_sums(KernelCache& kernels, DType arithmetic, const Dims& shape,
                      std::span<const Stream> streams, const Executor& executor);

/// Rounds `totals`, which has strides `from`, into the tensor of `shape` that `result` describes.
void store_totals(double* totals, const Dims& from, const Dims& shape, const Stream& result);

}  // namespace bitgauge::elementwise
