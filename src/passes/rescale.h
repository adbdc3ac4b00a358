// Giving an activation other units in each channel, with the constants around it making up for that. The
// model computes the same for every input.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/layer.h"
#include "ir/model.h"

namespace bitgauge::passes {

/// What can take a division of a tensor's channels into its constants. With neither, it takes a Mul.
struct Divisor {
  /// The layer that gives the tensor, and the clamp after that.
  std::optional<ir::Layer> producer;
  std::optional<ir::Clamp> clamp;
  /// Or else the gain and offset of the normalisation that gives it.
  std::vector<ir::Use> constants;

  bool is_free() const { return producer || !constants.empty(); }
};

/// `readers` are in one graph, and read the same channels of one tensor. Only the layers and clamps that
/// `may_change` are considered.
Divisor find_divisor(std::span<const ir::Layer> readers, const ir::MayJoin& may_change);

/// Divides what `readers` read by a positive factor for each channel, and multiplies their weights by it.
/// Returns the tensor that they read now.
ir::Value& divide_input(ir::Model& model, std::span<const ir::Layer> readers,
                        const std::vector<float>& factors, const ir::MayJoin& may_change);

/// Divides what a layer gives, after its Relu if it has one, and restores it with a Mul. Returns the tensor
/// between the two.
ir::Value& divide_output(ir::Model& model, const ir::Layer& layer, const std::vector<float>& factors,
                         const ir::MayJoin& may_change);

}  // namespace bitgauge::passes
