// Function: checks what callers pass, and hands it to a target.
#include <algorithm>
#include <utility>

#include "core/dispatch.h"
#include "core/fail.h"
#include "elementwise/cpu/launch.h"
#include "elementwise/cuda/cuda.h"
#include "elementwise/cuda/launch.h"
#include "elementwise/state.h"

namespace bitgauge::elementwise {
namespace {

/// The shape that both broadcast to, if there is one.
std::optional<Dims> broadcast(const Dims& a, const Dims& b) {
  Dims shape = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (int axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& length = shape[axis + shape.size() - shorter.size()];
    if (length == 1) length = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != length) return std::nullopt;
  }
  return shape;
}

DType promote(DType a, DType b) { return a == b ? a : std::max({a, b, DType::float32}); }

/// `describe` names the tensor; it is called only to fail.
template <class Describe>
void check_tensor(const TensorView& tensor, const Describe& describe) {
  if (!is_float(tensor.dtype)) {
    fail<TypeError>("{} needs to be float16, bfloat16, float32 or float64, but is {}", describe(),
                    name_of(tensor.dtype));
  }
  if (tensor.strides.size() != tensor.rank()) {
    fail<ValueError>("{} has strides {}, which do not fit shape {}", describe(), to_string(tensor.strides),
                     to_string(tensor.shape));
  }
}

void check_result(const Program& program, std::size_t index, const TensorView& result, const Dims& shape,
                  Device where) {
  const auto describe = [&] { return fmt::format("{}: result {}", program.name, index); };
  check_tensor(result, describe);
  if (result.device != where) device::require_same(result.device, where, describe());
  if (broadcast(shape, result.shape) != shape) {
    fail<ValueError>("{} has shape {}, but the arguments broadcast to {}", describe(),
                     to_string(result.shape), to_string(shape));
  }
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (result.strides[axis] == 0 && result.shape[axis] > 1 && result.size() > 0) {
      fail<ValueError>("{} has a stride of 0, so its elements share memory", describe());
    }
  }
}

/// Where the arguments are. As in PyTorch, a tensor without axes on the CPU may go with tensors on a GPU.
Device device_of(const Program& program, const std::vector<Argument>& arguments, Device otherwise) {
  std::optional<Device> where;
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    const auto* tensor = std::get_if<TensorView>(&arguments[k]);
    if (!tensor || (tensor->rank() == 0 && tensor->device == Device{})) continue;
    if (where && tensor->device != *where) {
      device::require_same(tensor->device, *where,
                           fmt::format("{}: argument {}", program.name, quote(program.arguments[k])));
    }
    where = tensor->device;
  }
  return where.value_or(otherwise);
}

void check_signature(const Program& program, const Signature& signature, Device::Kind device) {
  if (signature.arithmetic != DType::float32 && signature.arithmetic != DType::float64) {
    fail<TypeError>("{}: the arithmetic is float32 or float64, not {}", program.name,
                    name_of(signature.arithmetic));
  }
  if (std::ssize(signature.operands) != program.argument_count() + program.result_count()) {
    fail<ValueError>("{}: has {} arguments and {} results, but the signature has {} operands", program.name,
                     program.argument_count(), program.result_count(), signature.operands.size());
  }
  for (int k = 0; k < std::ssize(signature.operands); ++k) {
    const Operand& operand = signature.operands[k];
    if (!is_float(operand.dtype)) {
      fail<TypeError>("{}: operand {} needs a float type, but is {}", program.name, k,
                      name_of(operand.dtype));
    }
    const bool is_argument = k < program.argument_count();
    if (operand.kind == Operand::Kind::number && !is_argument) {
      fail<ValueError>("{}: operand {} is a result, so it cannot be a number", program.name, k);
    }
    if (operand.kind == Operand::Kind::sum && (is_argument || device != Device::Kind::cuda)) {
      fail<ValueError>("{}: operand {} cannot be a sum; only a result of a CUDA kernel can", program.name, k);
    }
  }
}

}  // namespace

Function::Function(Program program) : state_(std::make_shared<State>(std::move(program))) {}

Function Function::parse(std::string_view ir) { return Function(from_text(ir)); }

int Function::argument_count() const { return state_->program.argument_count(); }

int Function::result_count() const { return state_->program.result_count(); }

std::string Function::ir() const { return to_text(state_->program); }

Function Function::gradient(const std::vector<int>& arguments, const std::vector<int>& results) const {
  const std::pair key(arguments, results);
  const std::scoped_lock lock(state_->gradient_mutex);
  if (const auto found = state_->gradients.find(key); found != state_->gradients.end()) return found->second;
  return state_->gradients.emplace(key, Function(differentiate(state_->program, arguments, results)))
      .first->second;
}

ResultType Function::result_type(const std::vector<Argument>& arguments) const {
  const Program& program = state_->program;
  if (arguments.size() != program.arguments.size()) {
    fail<TypeError>("{}: takes {} arguments, but got {}", program.name, program.arguments.size(),
                    arguments.size());
  }
  Dims shape;
  std::optional<DType> with_axes;
  std::optional<DType> without_axes;
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    const auto* tensor = std::get_if<TensorView>(&arguments[k]);
    if (!tensor) continue;
    const auto describe = [&] {
      return fmt::format("{}: argument {}", program.name, quote(program.arguments[k]));
    };
    check_tensor(*tensor, describe);
    const std::optional<Dims> wider = broadcast(shape, tensor->shape);
    if (!wider) {
      fail<ValueError>("{} has shape {}, which does not broadcast with {} from the arguments before it",
                       describe(), to_string(tensor->shape), to_string(shape));
    }
    shape = *wider;
    std::optional<DType>& dtype = tensor->rank() > 0 ? with_axes : without_axes;
    dtype = promote(dtype.value_or(tensor->dtype), tensor->dtype);
  }
  return {shape, with_axes.value_or(without_axes.value_or(DType::float64))};
}

void Function::run(const std::vector<Argument>& arguments, const std::vector<MutableTensorView>& results,
                   const Executor& executor) const {
  const Program& program = state_->program;
  const ResultType type = result_type(arguments);
  if (results.size() != program.results.size()) {
    fail<ValueError>("{}: has {} results, but got room for {}", program.name, program.results.size(),
                     results.size());
  }
  const Device where = device_of(program, arguments, results[0].device);
  const std::optional<device::Queue> queue = device::Queue::find(where, executor, program.name);
  for (std::size_t k = 0; k < results.size(); ++k) check_result(program, k, results[k], type.shape, where);
  if (queue) return launch_on(*queue, state_->cuda_kernels, type, arguments, results);
  launch(state_->kernels, type, arguments, results, executor);
}

std::string Function::source(Device::Kind device, const Signature& signature) const {
  const Program& program = state_->program;
  check_signature(program, signature, device);
  return device == Device::Kind::cuda ? cuda_source(program, signature) : state_->kernels.source(signature);
}

std::string Function::cubin(const Signature& signature, std::string_view architecture) const {
  check_signature(state_->program, signature, Device::Kind::cuda);
  return state_->cuda_kernels.cubin(signature, architecture);
}

int Internals::kernel_count(const Function& function) {
  return function.state_->kernels.size() + function.state_->cuda_kernels.size();
}

}  // namespace bitgauge::elementwise
