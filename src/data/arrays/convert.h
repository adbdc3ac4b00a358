// From the type that an array was saved in to the type that the model takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "bitgauge/tensor.h"
#include "core/input_spec.h"

namespace bitgauge::data {

/// Throws TypeError if values of type `from` are not meant for `input`. `source` names the array.
void check_convertible(DType from, const InputSpec& input, const std::string& source);

/// Floats may be rounded. Throws ValueError for any other change of a value, and for overflow.
void convert(std::span<const std::byte> values, DType from, const InputSpec& input, std::byte* to,
             const std::string& source);

void swap_byte_order(std::span<std::byte> values, DType dtype);

}  // namespace bitgauge::data
