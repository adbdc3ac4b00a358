#pragma once

#include <optional>
#include <string>

#include "bitgauge/tensor.h"

namespace bitgauge {

/// What a model declares about one of its inputs.
struct InputSpec {
  static constexpr std::int64_t dynamic = -1;

  std::string name;
  DType dtype = DType::float32;
  /// An axis of any length is `dynamic`. Absent when not even the rank is declared.
  std::optional<Dims> shape;
  /// A tensor of strings travels as NumPy stores one: uint32, with one more axis that holds each string's
  /// code points and then zeros. `dtype` and `shape` describe that form.
  bool is_text = false;
};

}  // namespace bitgauge
