// From the type that an array was saved in to the type that the model takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "bitgauge/tensor.h"
#include "core/input_spec.h"
#include "data/arrays/npy_header.h"

namespace bitgauge::data {

/// Throws TypeError if values of the `saved` type are not meant for `input`. `source` names the array.
void check_convertible(const NpyHeader& saved, const InputSpec& input, const std::string& source);

/// Floats may be rounded. Throws ValueError for any other change of a value, and for overflow.
void convert(std::span<const std::byte> values, DType from, const InputSpec& input, std::byte* to,
             const std::string& source);

/// One string of characters of type `from`, as code points and then zeros up to the end of `to`, which has
/// room for every character. Bytes are taken as UTF-8. Throws ValueError for what is not Unicode.
void convert_text(std::span<const std::byte> text, DType from, std::span<std::byte> to,
                  const std::string& source);

void swap_byte_order(std::span<std::byte> values, DType dtype);

}  // namespace bitgauge::data
