// The first rung of each node, chosen before any statistics are looked at.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/options.h"
#include "targets/target.h"

namespace bitgauge::plan {

struct Choice {
  static Choice floating(std::string reason) { return {recipe::Rung::floating, std::move(reason)}; }

  recipe::Rung rung;
  std::string reason;
  /// Unless it is float.
  std::optional<targets::Step> step;
};

/// The highest rung from `limit` down that the target has for the node.
Choice step_down(ir::Node& node, const Options& options, const Limit& limit);

/// Keeps the smallest layers float. Rounding their few weights saves next to nothing, and costs the most.
std::map<std::string, Limit> spare_small_layers(const ir::Model& model);

/// For each node of a tidy model, by its position.
std::vector<Choice> first_choices(const ir::Model& model, const Options& options);

}  // namespace bitgauge::plan
