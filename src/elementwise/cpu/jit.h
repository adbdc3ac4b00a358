// From LLVM IR as text to code in this process. jit_llvm.cpp or jit_absent.cpp implements it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace bitgauge::elementwise {

/// The processor for which code is generated.
struct Target {
  std::string processor;
  std::string features;  ///< In LLVM's spelling: "+avx2,+fma".
  int vector_bytes = 16;
  bool converts_float16 = false;
};

const Target& host_target();

/// `operands` holds a pointer for each argument and result; `count` is a positive number of whole vectors.
using KernelEntry = void (*)(void* const* operands, std::int64_t count);

struct MachineCode {
  KernelEntry entry = nullptr;
  std::shared_ptr<void> memory;  ///< Frees the code.
};

/// Compiles a module whose only external function is called `kernel`.
MachineCode compile_llvm(const std::string& module, const Target& target);

}  // namespace bitgauge::elementwise
