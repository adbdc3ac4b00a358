#pragma once

#include "targets/target.h"

namespace bitgauge::targets::cpu {

/// Without VNNI, x86 adds pairs of products in 16 bits, and 2 * 255 * 64 is the most that fits.
inline constexpr int unsaturated_limit = 64;

/// ONNX Runtime's CPU provider.
class Cpu : public Target {
 public:
  explicit Cpu(bool may_saturate) : may_saturate_(may_saturate) {}

  const Abilities& abilities() const override;
  bool is_like_this_host() const override;
  std::string objection_to_ranges(const ir::Model& model) const override;
  Offer offer(ir::Node& node, recipe::Rung rung, const ir::MayJoin& may_join) const override;
  formats::Format format_of(const Step& step, const ir::Weight& weight) const override;
  std::vector<std::string> write(ir::Model& model, const Layout& layout) const override;
  void tune(ir::Model& model) const override;

 private:
  bool may_saturate_;
};

}  // namespace bitgauge::targets::cpu
