#pragma once

#include <set>
#include <string>

#include "ir/model.h"

namespace bitgauge::plan {

/// Whether `*` or `?` stands in it.
bool is_pattern(const std::string& word);

/// The names of the nodes whose name or operator type is `word`, or fits it as a pattern. A name that nodes
/// in several branches have in the file stands for them all.
std::set<std::string> nodes_matching(const ir::Model& model, const std::string& word);

}  // namespace bitgauge::plan
