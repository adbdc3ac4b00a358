// Checks that observers make before they change any state.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "bitgauge/tensor.h"
#include "core/range_formulas.h"

namespace bitgauge::observe {

/// Throws TypeError unless `tensor` is a float tensor on the CPU.
void require_observable(const TensorView& tensor, std::string_view operation);

/// `axis` counted from the front; a negative one counts from the back. Throws ValueError if there is none
/// such.
std::optional<int> resolve_axis(const TensorView& tensor, std::optional<std::int64_t> axis,
                                std::string_view operation);

/// Checks the tensor and the axis, and returns the length of that axis, or 1 without one.
std::int64_t channel_count(const TensorView& tensor, std::optional<std::int64_t> axis,
                           std::string_view operation);

/// Throws ValueError unless there are two levels or more, zero is among them, and each fits an int32.
void check(formulas::Levels levels);

/// Throws ValueError unless `value` is from 0 to 1.
void check_share(double value, std::string_view name);

/// Throws unless `buffer` is dense, on the CPU and of `dtype`, with `count` elements if that is given.
void require_buffer(const TensorView& buffer, DType dtype, std::string_view name,
                    std::optional<std::int64_t> count);

/// The elements of a tensor that holds state or parameters, checked by `require_buffer`.
template <class T, class Void>
auto elements(const BasicTensorView<Void>& buffer, std::string_view name,
              std::optional<std::int64_t> count = {}) {
  constexpr DType dtype = std::is_same_v<T, float>          ? DType::float32
                          : std::is_same_v<T, double>       ? DType::float64
                          : std::is_same_v<T, std::int32_t> ? DType::int32
                                                            : DType::int64;
  require_buffer(buffer, dtype, name, count);
  return std::span(buffer.template as<T>(), buffer.size());
}

/// Calls `body` with the elements of a zero point, which PyTorch keeps as int32, int64 or float32.
template <class Void, class Body>
void with_zero_points(const BasicTensorView<Void>& buffer, std::int64_t count, const Body& body) {
  if (buffer.dtype == DType::float32) return body(elements<float>(buffer, "zero_point", count));
  if (buffer.dtype == DType::int64) return body(elements<std::int64_t>(buffer, "zero_point", count));
  body(elements<std::int32_t>(buffer, "zero_point", count));
}

}  // namespace bitgauge::observe
