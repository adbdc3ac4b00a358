#pragma once

#include "targets/cpu/cpu.h"

namespace bitgauge::targets::injected {

/// ONNX Runtime with our own operators. Their convolutions can give float, and take in the activation after
/// them, so no result is rounded for a kernel's sake and no conversion costs a pass.
class Injected final : public cpu::Cpu {
 public:
  Injected() : Cpu(true) {}

  const Abilities& abilities() const override;
  /// Stock ONNX Runtime would run those convolutions in another way.
  bool is_like_this_host() const override { return false; }
  Offer offer(ir::Node& node, recipe::Rung rung, const ir::MayJoin& may_join) const override;
  void tune(ir::Model& /*model*/) const override {}
};

}  // namespace bitgauge::targets::injected
