#pragma once

#include <onnxruntime_cxx_api.h>

#include <memory>
#include <string_view>

#include "operators/kernel.h"

namespace bitgauge::operators {

/// One node of a session: a kernel and its chain. Its inputs are the kernel's, and then the chain's operands.
/// Files come from anywhere, so it checks all that it is given, and throws Error.
class Node {
 public:
  Node(std::string_view op_type, Ort::ConstKernelInfo info);

  void run(Ort::KernelContext context, const Executor& executor) const;

 private:
  int own_inputs_;
  std::unique_ptr<Kernel> kernel_;
  Chain chain_;
};

}  // namespace bitgauge::operators
