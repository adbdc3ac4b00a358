// The header of NumPy's .npy format, versions 1 to 3.
#pragma once

#include <cstdint>
#include <optional>

#include "bitgauge/tensor.h"
#include "data/file.h"

namespace bitgauge::data {

struct NpyHeader {
  /// For strings, the type of a character: uint32 for NumPy's `U`, and uint8 for its `S`.
  DType dtype = DType::float32;
  /// For strings, how many characters each has room for. It is not an axis of `shape`.
  std::optional<std::int64_t> text_width;
  /// Whether the byte order is not this machine's.
  bool swapped = false;
  bool fortran_order = false;
  Dims shape;
  /// Where the values begin.
  std::int64_t data_offset = 0;

  /// The size of one number or one string.
  std::int64_t element_bytes() const {
    return static_cast<std::int64_t>(size_of(dtype)) * text_width.value_or(1);
  }
};

/// Throws unless `source` is one array of plain numbers or strings that is as long as its header says.
NpyHeader read_npy_header(ByteSource& source);

}  // namespace bitgauge::data
