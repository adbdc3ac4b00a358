#include "pipeline/listing.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/dispatch.h"
#include "plan/plan.h"

namespace bitgauge::pipeline {

using targets::Step;

Listing::Listing(const targets::Rescaled& rescaled, const targets::Layout& layout,
                 const recipe::Recipe& recipe)
    : repairs_{.smoothed_tensors = rescaled.smoothed, .equalized_tensors = rescaled.equalized} {
  // The reason for a static entry says nothing of why its node might be float.
  std::unordered_map<std::string_view, std::string_view> recorded;
  for (const recipe::Entry& entry : recipe.layers) {
    if (entry.rung >= recipe::Rung::weights)
      recorded[entry.name] = entry.reason.empty() ? std::string_view("the recipe says so") : entry.reason;
  }
  const std::vector<ir::Node*> nodes = rescaled.model.nodes();
  const std::vector<std::string> reasons = plan::default_reasons(rescaled.model, recipe.target);
  std::vector<Line> lines;
  lines.reserve(nodes.size());
  for (const ir::Node* node : nodes) {
    const auto found = recorded.find(node->name);
    lines.push_back({{node->name, node->op_type,
                      found != recorded.end() ? std::string(found->second) : reasons[node->position]}});
  }

  if (std::ranges::count(layout.steps, Step::Kind::blocks, &Step::kind) > 0) {
    for (const ir::Node* node : nodes) {
      const auto is_weight = [](const ir::Value* input) {
        return input != nullptr && input->float32() != nullptr && input->float32()->shape.size() > 1;
      };
      if (std::ranges::none_of(node->inputs, is_weight))
        lines[node->position].node.reason = "it has no weight for blocks";
    }
  }

  // The factors before a Conv that computes in float go into its weights.
  std::set<const ir::Node*> rescaled_in_float;
  for (const Step& step : layout.steps) {
    if (step.kind == Step::Kind::weights && step.has_rescaled_input && step.node->is("Conv"))
      rescaled_in_float.insert(step.node);
    Line& line = lines[step.node->position];
    line.node.integer_weights = step.kind == Step::Kind::weights ||
                                (step.kind == Step::Kind::blocks && !step.node->is_any({"Gemm", "MatMul"}));
    // A Relu that no step took in keeps its input's parameters, but computes in float.
    line.is_integer = !line.node.integer_weights && !step.node->is("Relu");
    line.leads = !step.inputs.empty() && step.kind != Step::Kind::movement;
    for (const ir::Node* follower : step.followers()) {
      lines[follower->position].is_integer = true;
      lines[follower->position].is_bias = follower->is("Add");
    }
    repairs_.corrected_biases += !step.input_means.empty();
    repairs_.narrowed_weights += !step.weight_shares.empty();
  }
  for (const ir::Node* node : nodes) {
    const ir::Value* output = node->output();
    const bool gives_floats = output == nullptr || output->type == ir::unknown_type ||
                              is_float(output->dtype().value_or(DType::int8));
    const auto takes_factors = [&](const ir::Use& use) { return rescaled_in_float.contains(use.node); };
    const bool is_plumbing =
        !node->subgraphs().empty() || node->caps_channels ||
        (node->is("Mul") && output != nullptr && std::ranges::any_of(output->uses, takes_factors));
    if ((lines[node->position].is_integer || gives_floats) && !is_plumbing)
      lines_.push_back(std::move(lines[node->position]));
  }
}

std::map<std::string, plan::Limit> Listing::correct(const runtime::RealArithmetic& real) {
  std::map<std::string, plan::Limit> limits;
  for (Line& line : lines_) {
    const auto found = real.find(line.node.name);
    if (found == real.end() || found->second == line.is_integer) continue;
    line.is_integer = found->second;
    if (line.is_integer) continue;
    line.node.reason =
        line.is_bias ? "it adds the bias after an integer product" : "ONNX Runtime runs it in float";
    if (line.leads)
      limits[line.node.name] = {recipe::Rung::dynamic_ranges,
                                "ONNX Runtime would run its static form in float"};
  }
  return limits;
}

std::map<std::string, std::int64_t> Listing::integer_nodes() const {
  std::map<std::string, std::int64_t> counts;
  for (const Line& line : lines_) {
    if (line.is_integer) ++counts[line.node.op_type];
  }
  return counts;
}

std::vector<FloatNode> Listing::float_nodes() const {
  std::vector<FloatNode> nodes;
  for (const Line& line : lines_) {
    if (!line.is_integer) nodes.push_back(line.node);
  }
  return nodes;
}

}  // namespace bitgauge::pipeline
