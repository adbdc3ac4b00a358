#include "ir/constant.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/dispatch.h"

namespace bitgauge::ir {
namespace {

template <class Result, class Convert>
std::vector<Result> read_as(const Constant& constant, const Convert& convert) {
  const std::optional<DType> dtype = dtype_of(constant.type);
  if (!dtype || constant.blob == nullptr) fail("a constant does not hold numbers");
  std::vector<Result> values(constant.blob->size() / size_of(*dtype));
  constant.blob->read([&](std::string_view bytes) {
    dispatch_any(*dtype, [&]<class T>(std::type_identity<T>) {
      using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
      for (std::size_t i = 0; i < values.size(); ++i) {
        Stored value;
        std::memcpy(&value, bytes.data() + i * sizeof value, sizeof value);
        values[i] = convert(value);
      }
    });
  });
  return values;
}

}  // namespace

Constant Constant::of(const TensorView& values) {
  std::string bytes(std::string_view(values.as<char>(), values.size() * size_of(values.dtype)));
  return {onnx_type_of(values.dtype), values.shape, std::make_shared<const Blob>(std::move(bytes))};
}

Constant Constant::of(const Floats& values) {
  return of(TensorView(values.values.data(), DType::float32, values.shape));
}

Constant Constant::of(const Array<std::int8_t>& values) {
  return of(TensorView(values.values.data(), DType::int8, values.shape));
}

Constant Constant::list(const std::vector<std::int64_t>& values) {
  return of(TensorView(values.data(), DType::int64, {std::ssize(values)}));
}

Floats Constant::floats() const {
  return {shape, read_as<float>(*this, [](auto value) { return static_cast<float>(value); })};
}

std::vector<std::int64_t> Constant::integers() const {
  return read_as<std::int64_t>(*this, []<class T>(T value) -> std::int64_t {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<std::int64_t>(value);
    } else {
      const auto number = static_cast<float>(value);
      return std::isnan(number) ? 0 : static_cast<std::int64_t>(std::clamp(number, -0x1p62F, 0x1p62F));
    }
  });
}

Constant Constant::changed(std::function<void(std::vector<float>&)> change) const {
  auto derive = [source = *this, change = std::move(change)] {
    std::vector<float> values = source.floats().values;
    change(values);
    return std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  };
  return {onnx_type_of(DType::float32), shape,
          std::make_shared<const Blob>(element_count(shape) * sizeof(float), std::move(derive))};
}

}  // namespace bitgauge::ir
