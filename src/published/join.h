// Several models as one, so that they are calibrated, planned and mended together, and share their weights.
#pragma once

#include <span>
#include <vector>

#include "ir/model.h"

namespace bitgauge::published {

/// A model's header, inputs and outputs, without its nodes.
ir::Model outline_of(const ir::Model& model);

/// The result takes the inputs of each part in turn, and last an int64 scalar that says which part runs. It
/// gives the outputs of each in turn, and those of the other parts are empty. Where names clash, the last
/// part keeps them. The parts are tidy, and have no functions.
ir::Model join(std::vector<ir::Model> parts);

/// Part `index` of a joined model, with the names that `outlines` have. The model may have been rewritten
/// since.
ir::Model take_part(ir::Model joined, std::span<const ir::Model> outlines, std::size_t index);

/// The input by which a merged decoder tells its later steps from the first.
inline constexpr const char* branch_input = "use_cache_branch";

/// Whether `merged` is a merged decoder with all the inputs and outputs of `outline`.
bool has_branch(const ir::Model& merged, const ir::Model& outline);
/// One branch of such a decoder, as a model of its own.
ir::Model take_branch(ir::Model merged, const ir::Model& outline, bool has_past);

}  // namespace bitgauge::published
