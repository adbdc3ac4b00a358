#include "ir/onnx/tensor_file.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/fail.h"
#include "ir/onnx/translate.h"

namespace bitgauge::ir {
namespace {

void check_count(const Dims& shape, std::size_t width, std::size_t found) {
  if (found % width != 0 || std::cmp_not_equal(found / width, element_count(shape)))
    fail("it holds {} values for the shape {}, so it may be truncated", found / width, to_string(shape));
}

void copy(const std::string& bytes, std::byte* to) { std::ranges::copy(std::as_bytes(std::span(bytes)), to); }

Tensor strings_of(const onnx::TensorProto& tensor, Dims shape) {
  check_count(shape, 1, tensor.string_data_size());
  std::int64_t width = 1;
  for (const std::string& text : tensor.string_data()) width = std::max(width, std::ssize(text));
  shape.push_back(width);
  if (element_count(shape) > std::numeric_limits<int>::max())
    fail("its strings take more than the limit of 2 GiB once they are padded to the longest");
  Tensor values(DType::uint8, shape);
  std::ranges::fill(values.bytes(), std::byte{0});
  for (int i = 0; i < tensor.string_data_size(); ++i) copy(tensor.string_data(i), &values.bytes()[i * width]);
  return values;
}

Tensor values_of(const onnx::TensorProto& tensor) {
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) fail("its values are in another file");
  const Dims shape({tensor.dims().data(), static_cast<std::size_t>(tensor.dims_size())});
  if (tensor.data_type() == string_type) return strings_of(tensor, shape);
  const std::optional<DType> dtype = dtype_of(tensor.data_type());
  if (tensor.data_type() == unknown_type) fail("it has no type, so it is truncated or something else");
  if (!dtype) fail("its type, number {}, is not one of plain numbers or strings", tensor.data_type());

  const std::string listed = wire::bytes_of_lists(tensor, size_of(*dtype));
  const std::string& bytes = tensor.raw_data().empty() ? listed : tensor.raw_data();
  check_count(shape, size_of(*dtype), bytes.size());
  Tensor values(*dtype, shape);
  copy(bytes, values.bytes().data());
  return values;
}

}  // namespace

SavedTensor parse_tensor_file(std::string bytes, const std::string& file) {
  try {
    if (bytes.empty()) fail("the file is empty");
    onnx::TensorProto tensor;
    if (!tensor.ParseFromString(std::exchange(bytes, {}))) fail("it is truncated, or is no TensorProto");
    return {tensor.name(), values_of(tensor), tensor.data_type() == string_type};
  } catch (const Error& error) {
    fail("cannot read the tensor {}: {}", file, error.what());
  }
}

}  // namespace bitgauge::ir
