// Checks that observers make before they change any state.
#pragma once

#include <string_view>

#include "bitgauge/tensor.h"

namespace bitgauge::observe {

/// Throws TypeError unless `tensor` is a float tensor on the CPU.
void require_observable(const TensorView& tensor, std::string_view operation);

}  // namespace bitgauge::observe
