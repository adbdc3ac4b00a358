#pragma once

#include <map>
#include <mutex>
#include <string>

#include "elementwise/cpu/jit.h"
#include "elementwise/program.h"

namespace bitgauge::elementwise {

/// No kernel takes more elements at a step.
inline constexpr int max_lanes = 32;

/// A loop over contiguous operands. A number is passed as a pointer to one value of the arithmetic type.
struct Kernel {
  MachineCode code;
  int lanes = 0;  ///< A power of two.
};

/// A short string that is equal for equal signatures.
std::string key_of(const Signature& signature);

/// The module for a kernel that takes `lanes` elements at a step.
std::string llvm_source(const Program& program, const Signature& signature, int lanes);

/// The CPU kernels of one program, compiled on first use. It is thread-safe.
class KernelCache {
 public:
  /// Both must outlive the cache.
  KernelCache(const Program& program, const Target& target);

  const Target& target() const { return target_; }
  /// The work for one element, in vector instructions, roughly.
  int cost() const { return cost_; }

  const Kernel& get(const Signature& signature);
  std::string source(const Signature& signature) const;
  int size() const;

 private:
  int lanes(const Signature& signature) const;

  const Program& program_;
  const Target& target_;
  int cost_ = 0;
  mutable std::mutex mutex_;
  std::map<std::string, Kernel> kernels_;
};

}  // namespace bitgauge::elementwise
