#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"

namespace bitgauge {

/// The integers that values become. The default is uint8.
struct Quantization {
  /// The levels, which must include 0.
  std::int32_t quant_min = 0;
  std::int32_t quant_max = 255;
  /// Whether zero stands at the middle level: 0 for int8, and 128 for uint8.
  bool symmetric = false;
  /// The smallest scale.
  float eps = std::numeric_limits<float>::epsilon();
};

/// Level `q` stands for the value `(q - zero_point) * scale`.
struct QParams {
  float scale = 1;
  std::int32_t zero_point = 0;

  bool operator==(const QParams&) const = default;
};

/// Replaces each value by that of its nearest level, as PyTorch's fake quantization does. `qparams` has one
/// entry, or one for each index along `axis`. `output` has the input's shape and type, and may be the input.
/// With CUDA tensors and a CudaExecutor, the work is only queued, and `qparams` may go at once.
void fake_quantize(const TensorView& input, const MutableTensorView& output, std::span<const QParams> qparams,
                   const Quantization& quantization = {}, std::optional<int> axis = std::nullopt,
                   const Executor& executor = serial_executor());

}  // namespace bitgauge
