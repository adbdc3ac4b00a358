// Reading the constants and the Q/DQ nodes of a quantized graph.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace bitgauge::engine {

/// Of a tensor of uint8.
struct Rounding {
  float scale;
  float zero;
};

/// That of a Q or DQ node for uint8, with one constant scale.
std::optional<Rounding> rounding_of(const ir::Node& node);

/// An activation as one of our operators can read it: the bytes behind a DQ node, or else its floats.
struct Readable {
  explicit Readable(ir::Value* activation);

  bool holds_bytes() const { return value->dtype() == DType::uint8; }

  ir::Value* value;
  Rounding rounding{1, 0};
};

/// The values of a float32 constant, or of stored integers behind a DQ node, if all are finite.
std::optional<Floats> finite_floats(const ir::Value* value);

/// A layer's weight as it is stored.
struct StoredWeight {
  /// int8 or float32.
  ir::Value* constant;
  Dims shape;
  /// The axis of `constant` that counts the filters.
  int filter_axis;
  /// One for each filter.
  std::vector<float> scales;
};

/// For a float32 constant, or for int8 without zero points behind a DQ node or behind a Cast and a Mul.
std::optional<StoredWeight> stored_weight(ir::Value* weight, int filter_axis);

}  // namespace bitgauge::engine
