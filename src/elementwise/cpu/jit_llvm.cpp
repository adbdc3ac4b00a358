// The only file that sees LLVM. It uses the C interface, whose headers are small and whose shape is stable.
#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>

#include <atomic>
#include <mutex>
#include <type_traits>

#include "bitgauge/elementwise.h"
#include "core/fail.h"
#include "elementwise/cpu/jit.h"

namespace bitgauge::elementwise {
namespace {

template <class Handle>
auto own(Handle handle, void (*dispose)(Handle)) {
  return std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>(handle, dispose);
}

std::string take(char* message) { return message ? own(message, LLVMDisposeMessage).get() : ""; }

void check(LLVMErrorRef error) {
  if (!error) return;
  fail("elementwise: LLVM could not load the kernel: {}",
       own(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get());
}

/// One linker serves the process. It is never destroyed, because kernels may outlive any static object.
struct Linker {
  Linker() {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    check(LLVMOrcCreateLLJIT(&jit, nullptr));
  }

  LLVMOrcLLJITRef jit = nullptr;
  std::mutex mutex;
};

Linker& linker() {
  static auto* const instance = new Linker;
  return *instance;
}

/// An object file in which the kernel is called `symbol`. No pass runs before code generation: the module is
/// already vectorised and simplified, and the optimiser would take longer than all the rest.
LLVMMemoryBufferRef generate(const std::string& text, const Target& target, const std::string& symbol) {
  const char* triple = LLVMOrcLLJITGetTripleString(linker().jit);
  const auto context = own(LLVMContextCreate(), LLVMContextDispose);
  const auto buffer = own(LLVMCreateMemoryBufferWithMemoryRange(text.c_str(), text.size(), "kernel", 1),
                          LLVMDisposeMemoryBuffer);
  char* message = nullptr;
  LLVMModuleRef parsed = nullptr;
  if (LLVMParseIRInContext2(context.get(), buffer.get(), &parsed, &message)) {
    fail("elementwise: LLVM could not read the kernel: {}", take(message));
  }
  const auto module = own(parsed, LLVMDisposeModule);
  LLVMSetTarget(parsed, triple);
  LLVMSetDataLayout(parsed, LLVMOrcLLJITGetDataLayoutStr(linker().jit));
  LLVMSetValueName2(LLVMGetNamedFunction(parsed, "kernel"), symbol.data(), symbol.size());

  LLVMTargetRef backend = nullptr;
  if (LLVMGetTargetFromTriple(triple, &backend, &message)) fail("elementwise: {}", take(message));
  const auto machine =
      own(LLVMCreateTargetMachine(backend, triple, target.processor.c_str(), target.features.c_str(),
                                  LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall),
          LLVMDisposeTargetMachine);
  LLVMMemoryBufferRef object = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), parsed, LLVMObjectFile, &message, &object)) {
    fail("elementwise: LLVM could not compile the kernel: {}", take(message));
  }
  return object;
}

void unload(LLVMOrcResourceTrackerRef tracker) {
  const std::scoped_lock lock(linker().mutex);
  if (LLVMErrorRef error = LLVMOrcResourceTrackerRemove(tracker)) LLVMConsumeError(error);
  LLVMOrcReleaseResourceTracker(tracker);
}

Target detect_host() {
  Target target{take(LLVMGetHostCPUName()), take(LLVMGetHostCPUFeatures())};
  const std::string features = "," + target.features + ",";
  const auto has = [&](std::string_view name) {
    return features.find(fmt::format(",+{},", name)) != std::string::npos;
  };
  target.vector_bytes = has("avx512f") ? 64 : has("avx") ? 32 : 16;
  target.converts_float16 = has("f16c") || has("fp-armv8");
  return target;
}

}  // namespace

bool cpu_compiler_available() { return true; }

const Target& host_target() {
  static const Target target = detect_host();
  return target;
}

MachineCode compile_llvm(const std::string& module, const Target& target) {
  static std::atomic<std::uint64_t> serial = 0;
  const std::string symbol = fmt::format("bitgauge_kernel_{}", serial++);
  LLVMMemoryBufferRef object = generate(module, target, symbol);

  MachineCode code;  // Declared before the lock, which its destructor takes.
  LLVMOrcLLJITRef jit = linker().jit;
  const std::scoped_lock lock(linker().mutex);
  LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit));
  code.memory = std::shared_ptr<void>(tracker, unload);
  check(LLVMOrcLLJITAddObjectFileWithRT(jit, tracker, object));
  LLVMOrcExecutorAddress address = 0;
  check(LLVMOrcLLJITLookup(jit, &address, symbol.c_str()));
  code.entry = reinterpret_cast<KernelEntry>(address);  // NOLINT(performance-no-int-to-ptr)
  return code;
}

}  // namespace bitgauge::elementwise
