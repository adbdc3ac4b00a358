#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/array.h"
#include "ir/blob.h"
#include "ir/element_types.h"

namespace bitgauge::ir {

/// A tensor that is stored in the model. Copies share their bytes.
struct Constant {
  /// `values` must be contiguous.
  static Constant of(const TensorView& values);
  static Constant of(const Floats& values);
  static Constant of(const Array<std::int8_t>& values);
  static Constant list(const std::vector<std::int64_t>& values);

  /// Whether the next two can be called: it holds numbers of one of our types.
  bool is_readable() const { return blob != nullptr && dtype_of(type).has_value(); }
  Floats floats() const;
  /// A number beyond int64 is clamped, and NaN is 0.
  std::vector<std::int64_t> integers() const;
  /// A float32 constant with `change` applied. The result is made anew at each reading, and takes no memory.
  Constant changed(std::function<void(std::vector<float>&)> change) const;

  int type = unknown_type;
  Dims shape;
  /// Null for a tensor that the IR only carries along, such as a sparse one or one of strings.
  std::shared_ptr<const Blob> blob;
  /// The protobuf of such a tensor.
  std::shared_ptr<const std::string> carried;
  bool is_sparse = false;
};

}  // namespace bitgauge::ir
