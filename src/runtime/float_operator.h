#pragma once

#include "runtime/ort.h"

namespace bitgauge::runtime {

/// An operator of ours on two float32 tensors. Each of its nodes becomes a `Kernel{index, callback}`.
template <class Kernel, class Callback>
struct FloatOperator : Ort::CustomOpBase<FloatOperator<Kernel, Callback>, Kernel> {
  FloatOperator(const char* domain, const char* op_type, std::size_t outputs)
      : domain(domain), op_type(op_type), outputs(outputs) {}

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): ONNX Runtime's base class calls them by name.
  void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) const {
    const auto index = Ort::ConstKernelInfo(info).GetAttribute<std::int64_t>(index_attribute);
    return new Kernel{static_cast<std::size_t>(index), callback};
  }
  const char* GetName() const { return op_type; }
  std::size_t GetInputTypeCount() const { return 2; }
  std::size_t GetOutputTypeCount() const { return outputs; }
  auto GetInputType(std::size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  auto GetOutputType(std::size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  /// Q/DQ nodes in the model round as they should, and its layers compute in float.
  Session open(const ir::Model& model, int threads, const std::string& name) {
    Ort::SessionOptions options = runtime_options({.threads = threads, .integer_kernels = false});
    domain.Add(this);
    options.Add(domain);
    options.DisableMemPattern();
    // Between two of these nodes there is little to fuse, and the blocked layout would be undone at each.
    options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC);
    return Session(std::make_unique<Session::State>(open_session(model, options, name), name, true));
  }

  Callback callback;
  Ort::CustomOpDomain domain;
  const char* op_type;
  std::size_t outputs;
};

}  // namespace bitgauge::runtime
