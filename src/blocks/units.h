// The weights that can be stored in blocks.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/layer.h"
#include "ir/model.h"
#include "recipe/recipe.h"

namespace bitgauge::blocks {

/// One weight or table, with all that read it.
struct Unit {
  const ir::Constant& constant() const { return *value->float32(); }
  std::int64_t size() const { return layout.filters * layout.size(); }
  bool is_table() const { return !lookups.empty(); }
  /// The layers first.
  std::vector<ir::Node*> nodes() const;

  const ir::Value* value;
  formats::FilterLayout layout;
  /// A layer that is tied to a table may hold a transposed copy of it.
  std::vector<ir::Weight> layers;
  std::vector<ir::Node*> lookups;

  recipe::Blocks blocks;
  /// The inputs of its products that are not to be rounded.
  std::vector<std::int64_t> outliers;
  /// As `formats::RoundedBlocks` has it.
  double noise = 0;
  /// The multiplications that it took for all samples; 0 if none reached it.
  double work = 0;
};

/// Those of the layers and lookups that have the format `weights` in a recipe, in the order of the model.
std::vector<Unit> find_units(const ir::Model& model, const recipe::Recipe& recipe);

/// Gives their entries the units' blocks.
recipe::Recipe with_blocks(recipe::Recipe recipe, std::span<const Unit> units, const std::string& reason);

}  // namespace bitgauge::blocks
