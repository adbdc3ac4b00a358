// The header of NumPy's .npy format, versions 1 to 3.
#pragma once

#include <cstdint>

#include "bitgauge/tensor.h"
#include "data/file.h"

namespace bitgauge::data {

struct NpyHeader {
  DType dtype = DType::float32;
  /// Whether the byte order is not this machine's.
  bool swapped = false;
  bool fortran_order = false;
  Dims shape;
  /// Where the values begin.
  std::int64_t data_offset = 0;
};

/// Throws unless `source` is an array of plain numbers that is as long as its header says.
NpyHeader read_npy_header(ByteSource& source);

}  // namespace bitgauge::data
