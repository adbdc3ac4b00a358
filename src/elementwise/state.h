#pragma once

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "elementwise/cpu/kernel.h"
#include "elementwise/cuda/kernels.h"
#include "elementwise/program.h"

namespace bitgauge::elementwise {

/// What the copies of a Function share: its program, and everything made from it so far.
struct Function::State {
  explicit State(Program source)
      : program(std::move(source)), kernels(program, host_target()), cuda_kernels(program) {}

  const Program program;
  KernelCache kernels;
  CudaKernels cuda_kernels;

  std::mutex gradient_mutex;
  std::map<std::pair<std::vector<int>, std::vector<int>>, Function> gradients;
};

}  // namespace bitgauge::elementwise
