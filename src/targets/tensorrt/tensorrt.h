#pragma once

#include "targets/target.h"

namespace bitgauge::targets::tensorrt {

/// NVIDIA TensorRT, which reads Q/DQ nodes on the inputs of layers and chooses the rest itself.
class TensorRt final : public Target {
 public:
  const Abilities& abilities() const override;
  bool is_like_this_host() const override { return false; }
  Offer offer(ir::Node& node, recipe::Rung rung, const ir::MayJoin& may_join) const override;
  formats::Format format_of(const Step& /*step*/, const ir::Weight& /*weight*/) const override {
    return formats::int8_by_channel;
  }
  std::vector<std::string> write(ir::Model& model, const Layout& layout) const override;
};

}  // namespace bitgauge::targets::tensorrt
