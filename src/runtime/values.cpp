#include "runtime/values.h"

#include <algorithm>
#include <filesystem>

#include "core/fail.h"
#include "data/batching.h"
#include "ir/element_types.h"

namespace bitgauge::runtime {
namespace {

std::string utf8_of(std::u32string_view code_points) try {
  const std::u8string text =
      std::filesystem::path(code_points.substr(0, code_points.find_last_not_of(U'\0') + 1)).u8string();
  return {text.begin(), text.end()};
} catch (const std::filesystem::filesystem_error&) {
  fail<ValueError>("a string holds a number that is no Unicode character");
}

Tensor copy_of_tensor(const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const int type = info.GetElementType();
  const std::optional<DType> dtype = ir::dtype_of(type);
  if (!dtype) fail<TypeError>("tensors of ONNX element type {} are not supported", type);
  Tensor tensor(*dtype, Dims(info.GetShape()));
  std::copy_n(static_cast<const std::byte*>(value.GetTensorRawData()), tensor.bytes().size(),
              tensor.bytes().data());
  return tensor;
}

}  // namespace

Ort::Value borrow(const TensorView& tensor) {
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  return Ort::Value::CreateTensor(
      memory, const_cast<void*>(tensor.data), tensor.size() * size_of(tensor.dtype), tensor.shape.begin(),
      tensor.shape.size(), static_cast<ONNXTensorElementDataType>(ir::onnx_type_of(tensor.dtype)));
}

Ort::Value to_strings(const TensorView& code_points) {
  if (code_points.dtype != DType::uint32 || code_points.rank() == 0)
    fail<TypeError>("an input needs strings, but got numbers");
  const std::int64_t width = code_points.shape[code_points.rank() - 1];
  const Dims shape = data::without_axis(code_points.shape, code_points.rank() - 1);
  Ort::Value strings = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.begin(),
                                                shape.size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  for (std::int64_t index = 0; index < element_count(shape); ++index) {
    const std::uint32_t* first = code_points.as<std::uint32_t>() + index * width;
    strings.FillStringTensorElement(utf8_of(std::u32string(first, first + width)).c_str(), index);
  }
  return strings;
}

Tensor copy_of(const Ort::Value& value) {
  if (value.IsTensor()) return copy_of_tensor(value);
  const Ort::AllocatorWithDefaultOptions allocator;
  const auto count = static_cast<int>(value.GetCount());
  Tensor rows(DType::float32, {0, 0});
  for (int index = 0; index < count; ++index) {
    const Tensor row = copy_of_tensor(value.GetValue(index, allocator).GetValue(1, allocator));
    if (index == 0) rows = Tensor(row.dtype(), data::with_first_axis(count, row.shape()));
    if (row.bytes().size() * count != rows.bytes().size()) fail("the maps of one output differ in size");
    std::ranges::copy(row.bytes(), rows.bytes().data() + index * row.bytes().size());
  }
  return rows;
}

}  // namespace bitgauge::runtime
