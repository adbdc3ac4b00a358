#include "operators/nodes/node.h"

#include <algorithm>
#include <cstring>

#include "core/fail.h"
#include "operators/kernels/kernels.h"
#include "operators/kernels/sizes.h"

namespace bitgauge::operators {
namespace {

/// For any one attribute. It keeps every product of two or three far from overflow.
constexpr std::int64_t largest_setting = 1 << 20;

std::int64_t checked(const char* name, std::int64_t number, std::int64_t least, std::int64_t most) {
  if (number < least || number > most) fail("{} must be from {} to {}, but is {}", name, least, most, number);
  return number;
}

std::int64_t setting(Ort::ConstKernelInfo info, const char* name, std::int64_t least,
                     std::int64_t most = largest_setting) {
  return checked(name, info.GetAttribute<std::int64_t>(name), least, most);
}

DType dtype_of(ONNXTensorElementDataType type) {
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) return DType::float32;
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8) return DType::uint8;
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8) return DType::int8;
  fail("it takes no tensor of ONNX element type {}", static_cast<int>(type));
}

DType dtype_of(const Ort::TypeInfo& type) {
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) fail("it takes only tensors");
  return dtype_of(type.GetTensorTypeAndShapeInfo().GetElementType());
}

TensorView view_of(Ort::ConstValue value) {
  if (static_cast<const OrtValue*>(value) == nullptr) fail("an input is missing");
  const auto info = value.GetTensorTypeAndShapeInfo();
  return {value.GetTensorRawData(), dtype_of(info.GetElementType()), Dims(info.GetShape())};
}

Window window_of(Ort::ConstKernelInfo info, std::span<const std::int64_t> taps) {
  const auto numbers = info.GetAttributes<std::int64_t>("window");
  Window window;
  if (taps.size() > window.size() || numbers.size() != 4 * taps.size())
    fail("window needs four numbers for each of one or two axes");
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    const auto number = [&](int at, int least) {
      return checked("window", numbers[4 * axis + at], least, largest_setting);
    };
    window[axis] = {checked("taps", taps[axis], 1, largest_setting), number(0, 1), number(1, 1), number(2, 0),
                    number(3, 0)};
  }
  return window;
}

Filters filters_of(Ort::ConstKernelInfo info) {
  int is_constant = 0;
  const Ort::ConstValue constant = info.GetTensorConstantInput(1, &is_constant);
  if (is_constant == 0) fail("its weight is not a constant");
  Filters filters{.weights = view_of(constant),
                  .input_type = dtype_of(info.GetInputTypeInfo(0)),
                  .is_planar = setting(info, "planar", 0, 1) != 0};
  TensorView& weights = filters.weights;
  if (weights.dtype == DType::uint8 || weights.rank() < 2 || weights.rank() > 4 || weights.size() == 0)
    fail("it takes no weight of {} and shape {}", name_of(weights.dtype), to_string(weights.shape));
  filters.input_zero = setting(info, "zero_point", 0, filters.input_type == DType::uint8 ? 255 : 0);
  if (setting(info, "by_columns", 0, weights.rank() == 2 ? 1 : 0) != 0) {
    std::swap(weights.shape[0], weights.shape[1]);
    std::swap(weights.strides[0], weights.strides[1]);
  }
  if (weights.rank() > 2) filters.window = window_of(info, {weights.shape.begin() + 2, weights.shape.end()});
  return filters;
}

std::unique_ptr<Kernel> make_kernel(std::string_view op_type, Ort::ConstKernelInfo info) {
  if (op_type == "Product") return make_product(filters_of(info));
  if (op_type == "Depthwise") return make_depthwise(filters_of(info));
  if (op_type == "Maximum") {
    return make_maximum(window_of(info, info.GetAttributes<std::int64_t>("taps")),
                        setting(info, "channels", 1), dtype_of(info.GetInputTypeInfo(0)));
  }
  if (op_type == "Average") return make_average();
  if (op_type == "Normalisation")
    return make_normalisation(info.GetAttribute<float>("epsilon"), setting(info, "centres", 0, 1) != 0);
  if (op_type == "Attention")
    return make_attention(setting(info, "heads", 1), info.GetAttribute<float>("scale"));
  return make_elementwise();
}

int count_own_inputs(std::string_view op_type, Ort::ConstKernelInfo info) {
  const std::int64_t count = op_type == "Attention" ? 3 + setting(info, "has_bias", 0, 1)
                             : op_type == "Product" || op_type == "Depthwise" ? 2
                                                                              : 1;
  if (std::cmp_less(info.GetInputCount(), count)) fail("it needs {} inputs", count);
  return static_cast<int>(count);
}

Chain chain_of(Ort::ConstKernelInfo info) {
  const std::int64_t channels = setting(info, "channels", 1, 1 << 30);
  std::vector<Step> steps =
      decode({info.GetAttributes<std::int64_t>("steps"), info.GetAttributes<float>("numbers")}, channels,
             static_cast<int>(info.GetInputCount()), static_cast<int>(info.GetOutputCount()));
  for (const Step& step : steps) {
    if (step.output == Step::no_output) continue;
    const DType given = step.gives_bytes() ? DType::uint8 : DType::float32;
    if (dtype_of(info.GetOutputTypeInfo(step.output)) != given)
      fail("output {} must be declared as {}", step.output, name_of(given));
  }
  return {std::move(steps), channels};
}

/// `operand` repeated along its axes of length 1.
Tensor broadcast(const TensorView& operand, const Dims& shape) {
  const auto fits = [](std::int64_t length, std::int64_t to) { return length == to || length == 1; };
  if (!std::ranges::equal(operand.shape, shape, fits) || channels_of(operand.shape) != channels_of(shape))
    fail("an operand of shape {} does not fit a result of shape {}", to_string(operand.shape),
         to_string(shape));
  Tensor result(operand.dtype, shape);
  const auto element = static_cast<std::int64_t>(size_of(operand.dtype));
  const std::int64_t row_bytes = channels_of(shape) * element;
  for (std::int64_t row = 0; row < std::ssize(result.bytes()) / row_bytes; ++row) {
    std::int64_t from = 0;
    for (std::int64_t axis = shape.size() - 2, rest = row; axis >= 0; rest /= shape[axis--])
      from += operand.shape[axis] == 1 ? 0 : rest % shape[axis] * operand.strides[axis];
    std::memcpy(&result.bytes()[row * row_bytes], operand.as<std::byte>() + from * element, row_bytes);
  }
  return result;
}

}  // namespace

Node::Node(std::string_view op_type, Ort::ConstKernelInfo info)
    : own_inputs_(count_own_inputs(op_type, info)),
      kernel_(make_kernel(op_type, info)),
      chain_(chain_of(info)) {}

void Node::run(Ort::KernelContext context, const Executor& executor) const {
  std::vector<TensorView> inputs(context.GetInputCount());
  for (std::size_t index = 0; index < inputs.size(); ++index)
    inputs[index] = view_of(context.GetInput(index));
  if (inputs[0].dtype == DType::int8) fail("it takes float32 or uint8, but got int8");
  const std::span own(inputs.data(), own_inputs_);
  const Dims shape = kernel_->result_shape(own);
  if (shape.empty() || channels_of(shape) != chain_.channels)
    fail("it needs {} channels, but its result has shape {}", chain_.channels, to_string(shape));
  std::vector<void*> outputs(context.GetOutputCount());
  for (std::size_t index = 0; index < outputs.size(); ++index)
    outputs[index] = context.GetOutput(index, shape.begin(), shape.size()).GetTensorMutableRawData();
  const std::int64_t rows = element_count(shape) / chain_.channels;
  if (rows == 0) return;

  Dims gate = shape;
  for (int axis = 1; axis + 1 < shape.size(); ++axis) gate[axis] = 1;
  std::vector<Sink::Operand> operands(inputs.size());
  std::vector<Tensor> copies;
  std::int64_t sample_rows = rows;
  for (const Step& step : chain_.steps) {
    if (step.operand == Step::kept) continue;
    TensorView operand = inputs[step.operand];
    if (operand.dtype == DType::int8) fail("it takes no operand of int8");
    if (operand.shape != shape && operand.shape != gate)
      operand = copies.emplace_back(broadcast(operand, shape)).view();
    operands[step.operand] = {operand.data, operand.dtype == DType::uint8, operand.shape != shape};
    if (operand.shape != shape) sample_rows = rows / shape[0];
  }
  kernel_->run(own, shape, {chain_, operands, outputs, sample_rows}, executor);
}

}  // namespace bitgauge::operators
