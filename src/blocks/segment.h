// Some neighbouring nodes of a model, as a model of their own.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/model.h"

namespace bitgauge::blocks {

struct Segment {
  /// `nodes` are of one graph, and in order. Those that no `wanted` value depends on are left out. `type_of`
  /// gives the element type of a value from elsewhere.
  Segment(const ir::Model& whole, std::span<const ir::Node* const> nodes,
          std::span<const ir::Value* const> wanted, const std::function<int(const ir::Value&)>& type_of);

  /// Its values have the names that they have in the whole.
  ir::Model model;
  /// The values of the whole that its inputs stand for.
  std::vector<const ir::Value*> inputs;
};

}  // namespace bitgauge::blocks
