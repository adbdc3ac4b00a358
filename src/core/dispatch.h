// From a tensor's run-time element type to a C++ type.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "bitgauge/tensor.h"
#include "core/fail.h"
#include "core/half.h"

namespace bitgauge {

constexpr bool is_float(DType dtype) { return dtype <= DType::float64; }

/// Calls `body(std::type_identity<T>{})` with the C++ type of a float `dtype`; any other throws TypeError.
template <class Body>
decltype(auto) dispatch_float(DType dtype, std::string_view operation, const Body& body) {
  switch (dtype) {
    case DType::float16:
      return body(std::type_identity<Float16>{});
    case DType::bfloat16:
      return body(std::type_identity<BFloat16>{});
    case DType::float32:
      return body(std::type_identity<float>{});
    case DType::float64:
      return body(std::type_identity<double>{});
    default:
      fail<TypeError>("{}: needs a float16, bfloat16, float32 or float64 tensor, but got {}", operation,
                      name_of(dtype));
  }
}

/// The same for every type. A boolean is a uint8.
template <class Body>
decltype(auto) dispatch_any(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::int8:
      return body(std::type_identity<std::int8_t>{});
    case DType::uint8:
    case DType::boolean:
      return body(std::type_identity<std::uint8_t>{});
    case DType::int16:
      return body(std::type_identity<std::int16_t>{});
    case DType::uint16:
      return body(std::type_identity<std::uint16_t>{});
    case DType::int32:
      return body(std::type_identity<std::int32_t>{});
    case DType::uint32:
      return body(std::type_identity<std::uint32_t>{});
    case DType::int64:
      return body(std::type_identity<std::int64_t>{});
    case DType::uint64:
      return body(std::type_identity<std::uint64_t>{});
    default:
      return dispatch_float(dtype, "dispatch", body);
  }
}

}  // namespace bitgauge
