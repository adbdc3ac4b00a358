#include "elementwise/cpu/kernel.h"

#include <algorithm>
#include <utility>

namespace bitgauge::elementwise {
namespace {

int cost_of(const Program& program, const Node& node) {
  if (node.kind != Node::Kind::operation) return node.kind == Node::Kind::argument ? 2 : 0;
  if (is_transcendental(node.op)) return 25;
  if (node.op == Op::power) return program.nodes[node.slots[1]].kind == Node::Kind::constant ? 4 : 100;
  return node.op == Op::divide || node.op == Op::sqrt || node.op == Op::fmod ? 6 : 1;
}

}  // namespace

std::string key_of(const Signature& signature) {
  std::string key(1, static_cast<char>(signature.arithmetic));
  for (const Operand& operand : signature.operands) {
    const int dtype = operand.kind == Operand::Kind::tensor ? static_cast<int>(operand.dtype) : 0;
    key.push_back(static_cast<char>(static_cast<int>(operand.kind) << 4 | dtype));
  }
  return key;
}

KernelCache::KernelCache(const Program& program, const Target& target)
    : program_(program), target_(target), cost_(2 * program.result_count()) {
  for (const Node& node : program.nodes) cost_ += cost_of(program, node);
}

// A step takes two registers' worth, so that their chains of dependent instructions overlap. In a long
// program that would only spill, and take longer to compile.
int KernelCache::lanes(const Signature& signature) const {
  const int registers = cost_ <= 400 ? 2 : 1;
  return std::min(max_lanes,
                  registers * target_.vector_bytes / static_cast<int>(size_of(signature.arithmetic)));
}

std::string KernelCache::source(const Signature& signature) const {
  return llvm_source(program_, signature, lanes(signature));
}

const Kernel& KernelCache::get(const Signature& signature) {
  std::string key = key_of(signature);
  const std::scoped_lock lock(mutex_);
  if (const auto found = kernels_.find(key); found != kernels_.end()) return found->second;
  Kernel kernel{compile_llvm(source(signature), target_), lanes(signature)};
  return kernels_.emplace(std::move(key), std::move(kernel)).first->second;
}

int KernelCache::size() const {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(kernels_.size());
}

}  // namespace bitgauge::elementwise
