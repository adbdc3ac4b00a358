#pragma once

#include "targets/target.h"

namespace bitgauge::targets::openvino {

/// OpenVINO's CPU plugin. Its kernels apply any activation, factors and rounding to their float sums, so only
/// what a layer or a residual sum reads is rounded.
class OpenVino final : public Target {
 public:
  const Abilities& abilities() const override;
  bool is_like_this_host() const override { return false; }
  Offer offer(ir::Node& node, recipe::Rung rung, const ir::MayJoin& may_join) const override;
  formats::Format format_of(const Step& step, const ir::Weight& weight) const override;
  std::vector<std::string> write(ir::Model& model, const Layout& layout) const override;
};

}  // namespace bitgauge::targets::openvino
