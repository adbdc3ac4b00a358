// relu3 and its derivative written by hand, as a Python module with as little overhead as one can have. It
// takes the addresses of contiguous, aligned float32 tensors. Compiled as C++, for a rehearsal, it loops on
// the host.
#include <Python.h>

#include <cstdint>

#ifdef __CUDACC__
#define DEVICE __device__
#else
#define DEVICE
#endif

namespace {

DEVICE float value(float x) { return x < 0 ? 0 : x < 1 ? x * x * x * (1.0F / 3) : x - 2.0F / 3; }
DEVICE float slope(float x) { return x < 0 ? 0 : x < 1 ? x * x : 1; }

struct alignas(16) Four {
  float at[4];
};

/// With a `gradient`, the backward pass.
template <bool backward>
DEVICE void work(const float* x, const float* gradient, float* result, std::int64_t count, std::int64_t i) {
  if (i + 4 > count) {
    for (; i < count; ++i) result[i] = backward ? gradient[i] * slope(x[i]) : value(x[i]);
    return;
  }
  Four four = *reinterpret_cast<const Four*>(x + i);
  const Four incoming = backward ? *reinterpret_cast<const Four*>(gradient + i) : Four{};
  for (int k = 0; k < 4; ++k) four.at[k] = backward ? incoming.at[k] * slope(four.at[k]) : value(four.at[k]);
  *reinterpret_cast<Four*>(result + i) = four;
}

#ifdef __CUDACC__
template <bool backward>
__global__ void kernel(const float* x, const float* gradient, float* result, std::int64_t count) {
  work<backward>(x, gradient, result, count, 4 * (std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x));
}
#endif

/// (x, gradient or 0, result, count, stream)
template <bool backward>
PyObject* launch(PyObject*, PyObject* const* arguments, Py_ssize_t) {
  const auto address = [&](int k) { return static_cast<float*>(PyLong_AsVoidPtr(arguments[k])); };
  const std::int64_t count = PyLong_AsLongLong(arguments[3]);
#ifdef __CUDACC__
  const auto stream = static_cast<cudaStream_t>(PyLong_AsVoidPtr(arguments[4]));
  kernel<backward><<<(count + 1023) / 1024, 256, 0, stream>>>(address(0), address(1), address(2), count);
  if (const cudaError_t status = cudaGetLastError())
    return PyErr_Format(PyExc_RuntimeError, "%s", cudaGetErrorString(status));
#else
  for (std::int64_t i = 0; i < count; i += 4) work<backward>(address(0), address(1), address(2), count, i);
#endif
  Py_RETURN_NONE;
}

PyMethodDef methods[] = {{"forward", reinterpret_cast<PyCFunction>(launch<false>), METH_FASTCALL, nullptr},
                         {"backward", reinterpret_cast<PyCFunction>(launch<true>), METH_FASTCALL, nullptr},
                         {}};
PyModuleDef definition{PyModuleDef_HEAD_INIT, "relu3", nullptr, -1, methods};

}  // namespace

PyMODINIT_FUNC PyInit_relu3() { return PyModule_Create(&definition); }
