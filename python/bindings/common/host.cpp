#include "common/host.h"

#include <dlpack/dlpack.h>
#include <omp.h>
#include <pthread.h>

#include <span>

#include "core/fail.h"

namespace bitgauge::python {
namespace {

DType dtype_of(DLDataType type) {
  const auto key = [](int code, int bits) constexpr { return code << 8 | bits; };
  switch (type.lanes == 1 ? key(type.code, type.bits) : 0) {
    case key(kDLFloat, 16):
      return DType::float16;
    case key(kDLBfloat, 16):
      return DType::bfloat16;
    case key(kDLFloat, 32):
      return DType::float32;
    case key(kDLFloat, 64):
      return DType::float64;
    case key(kDLInt, 8):
      return DType::int8;
    case key(kDLUInt, 8):
      return DType::uint8;
    case key(kDLInt, 16):
      return DType::int16;
    case key(kDLUInt, 16):
      return DType::uint16;
    case key(kDLInt, 32):
      return DType::int32;
    case key(kDLUInt, 32):
      return DType::uint32;
    case key(kDLInt, 64):
      return DType::int64;
    case key(kDLUInt, 64):
      return DType::uint64;
    case key(kDLBool, 8):
      return DType::boolean;
    default:
      fail<TypeError>("tensors of {}-bit {} are not supported", type.bits,
                      type.code == kDLComplex ? "complex numbers" : "elements of this kind");
  }
}

Device device_of(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return {};
  if (device.device_type == kDLCUDA) return {Device::Kind::cuda, device.device_id};
  fail<TypeError>("tensors on DLPack device type {} are not supported", static_cast<int>(device.device_type));
}

const DLTensor& tensor_in(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor")) {
    return static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"))->dl_tensor;
  }
  if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
    return static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"))
        ->dl_tensor;
  }
  fail<TypeError>("expected a DLPack capsule, but got {}", Py_TYPE(capsule)->tp_name);
}

// In a forked child, GNU's OpenMP waits for ever for the parent's threads.
bool forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

class OpenMpExecutor final : public Executor {
 public:
  int concurrency() const override { return forked || omp_in_parallel() ? 1 : omp_get_max_threads(); }
  void run(std::int64_t count, Task task, void* context) const override {
    if (forked) return serial_executor().run(count, task, context);
#pragma omp parallel for schedule(static)
    for (std::int64_t index = 0; index < count; ++index) task(context, index);
  }
};

}  // namespace

MutableTensorView view_of(nb::handle capsule) {
  const DLTensor& tensor = tensor_in(capsule.ptr());
  const auto dims = [&](const std::int64_t* values) { return Dims(std::span(values, tensor.ndim)); };
  const Dims shape = dims(tensor.shape);
  if (tensor.data == nullptr && element_count(shape) > 0) {
    fail<TypeError>("the tensor has no memory of its own; pass an ordinary dense tensor");
  }
  return {static_cast<char*>(tensor.data) + tensor.byte_offset, dtype_of(tensor.dtype), shape,
          tensor.strides ? dims(tensor.strides) : contiguous_strides(shape), device_of(tensor.device)};
}

const Executor& host_executor() {
  static const OpenMpExecutor executor;
  return executor;
}

void translate_errors() {
  // Compilers and frameworks keep objects alive until the process ends, which is no leak of ours.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const ValueError& value_error) {
      PyErr_SetString(PyExc_ValueError, value_error.what());
    } catch (const TypeError& type_error) {
      PyErr_SetString(PyExc_TypeError, type_error.what());
    }
  });
}

}  // namespace bitgauge::python
