// Which nodes of a written model compute on integers, and why the others do not.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bitgauge/summary.h"
#include "plan/options.h"
#include "runtime/real_graph.h"
#include "targets/apply.h"

namespace bitgauge::pipeline {

class Listing {
 public:
  /// As the recipe means them to run. No argument is needed afterwards.
  Listing(const targets::Rescaled& rescaled, const targets::Layout& layout, const recipe::Recipe& recipe);

  /// Goes by what the runtime does instead. Returns a lower rung for each layer that it does not run as
  /// planned.
  std::map<std::string, plan::Limit> correct(const runtime::RealArithmetic& real);

  std::map<std::string, std::int64_t> integer_nodes() const;
  std::vector<FloatNode> float_nodes() const;
  /// Without `second_pass`.
  const Repairs& repairs() const { return repairs_; }

 private:
  struct Line {
    FloatNode node;
    bool is_integer = false;
    /// Whether it is a static step that computes, and not one that only moves values or follows another.
    bool leads = false;
    bool is_bias = false;
  };

  std::vector<Line> lines_;
  Repairs repairs_;
};

}  // namespace bitgauge::pipeline
