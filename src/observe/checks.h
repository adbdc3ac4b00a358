// Checks that observers make before they change any state.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "bitgauge/tensor.h"
#include "core/range_formulas.h"
#include "kernels/cuda/switch.h"

namespace bitgauge::observe {

/// `axis` counted from the front; a negative one counts from the back. Throws ValueError if there is none
/// such.
std::optional<int> resolve_axis(const TensorView& tensor, std::optional<std::int64_t> axis,
                                std::string_view operation);

/// Checks that the tensor holds floats and has the axis, and returns the length of that axis, or 1 without
/// one.
std::int64_t channel_count(const TensorView& tensor, std::optional<std::int64_t> axis,
                           std::string_view operation);

/// Throws ValueError unless there are two levels or more, zero is among them, and each fits an int32.
void check(formulas::Levels levels);

/// Throws ValueError unless `value` is from 0 to 1.
void check_share(double value, std::string_view name);

/// Throws unless `buffer` is dense, at `where` and of `dtype`, with `count` elements if that is given.
void require_buffer(const TensorView& buffer, DType dtype, std::string_view name,
                    std::optional<std::int64_t> count, Device where = {});

/// From a tensor of one element, of any type, that is at `where`. Without one it is always on.
kernels::Switch switch_of(const std::optional<TensorView>& flag, std::string_view name, Device where);

/// The elements of a tensor that holds state or parameters, checked by `require_buffer`. Those on a GPU
/// are only for kernels to touch.
template <class T, class Void>
auto elements(const BasicTensorView<Void>& buffer, std::string_view name,
              std::optional<std::int64_t> count = {}, Device where = {}) {
  constexpr DType dtype = std::is_same_v<T, float>          ? DType::float32
                          : std::is_same_v<T, double>       ? DType::float64
                          : std::is_same_v<T, std::int32_t> ? DType::int32
                                                            : DType::int64;
  require_buffer(buffer, dtype, name, count, where);
  return std::span(buffer.template as<T>(), buffer.size());
}

/// PyTorch keeps a zero point as int32, int64 or float32. One of another type should have been the first.
constexpr DType zero_point_type(DType given) {
  return given == DType::float32 || given == DType::int64 ? given : DType::int32;
}

/// Calls `body` with the elements of a zero point on the CPU.
template <class Void, class Body>
void with_zero_points(const BasicTensorView<Void>& buffer, std::int64_t count, const Body& body) {
  if (buffer.dtype == DType::float32) return body(elements<float>(buffer, "zero_point", count));
  if (buffer.dtype == DType::int64) return body(elements<std::int64_t>(buffer, "zero_point", count));
  body(elements<std::int32_t>(buffer, "zero_point", count));
}

}  // namespace bitgauge::observe
