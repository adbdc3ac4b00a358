#include "onnx/arrays.h"

#include <nanobind/ndarray.h>

#include <vector>

#include "core/fail.h"

namespace bitgauge::python {
namespace {

nb::dlpack::dtype_code code_of(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const std::string_view name = name_of(dtype);
  if (dtype == DType::boolean) return Code::Bool;
  if (dtype == DType::bfloat16) return Code::Bfloat;
  return name.starts_with("float") ? Code::Float : name.starts_with("uint") ? Code::UInt : Code::Int;
}

template <class Framework>
nb::object hand_over(Tensor tensor) {
  const MutableTensorView view = tensor.view();
  const std::vector<std::size_t> shape(view.shape.begin(), view.shape.end());
  const nb::dlpack::dtype dtype{static_cast<std::uint8_t>(code_of(view.dtype)),
                                static_cast<std::uint8_t>(8 * size_of(view.dtype)), 1};
  const nb::capsule owner(new Tensor(std::move(tensor)),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return nb::cast(nb::ndarray<Framework>(view.data, shape.size(), shape.data(), owner, nullptr, dtype,
                                         nb::device::cpu::value));
}

}  // namespace

nb::object to_python(Tensor tensor, bool as_torch) {
  if (as_torch) return hand_over<nb::pytorch>(std::move(tensor));
  if (tensor.dtype() == DType::bfloat16)
    fail<TypeError>("the model gives bfloat16, which NumPy lacks; call it with PyTorch tensors");
  return hand_over<nb::numpy>(std::move(tensor));
}

}  // namespace bitgauge::python
