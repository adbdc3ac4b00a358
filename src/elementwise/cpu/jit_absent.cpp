// Linked in place of jit_llvm.cpp in a build without LLVM.
#include "bitgauge/elementwise.h"
#include "core/fail.h"
#include "elementwise/cpu/jit.h"

namespace bitgauge::elementwise {

bool cpu_compiler_available() { return false; }

const Target& host_target() {
  static const Target target;
  return target;
}

MachineCode compile_llvm(const std::string& /*module*/, const Target& /*target*/) {
  fail("elementwise: this build of bitgauge cannot compile for the CPU; build it with LLVM 22 or later");
}

}  // namespace bitgauge::elementwise
