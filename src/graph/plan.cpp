#include "graph/plan.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "core/dispatch.h"
#include "graph/rules.h"
#include "graph/structure.h"
#include "graph/tables.h"

namespace bitgauge::graph {
namespace {

using Kind = Step::Kind;
using Names = std::unordered_set<std::string>;

/// A Concat at the end of a model stays float if one scale would leave an input fewer than 16 levels.
constexpr float widest_concat_ratio = 16;

class Planner {
 public:
  /// Without a calibration, every tensor is taken to have a range.
  Planner(Document& document, const PlanOptions& options, const Calibration* calibration)
      : editor_(document),
        learned_(document.learned_activations),
        calibration_(calibration),
        plan_{.target = options.target} {
    const std::vector<std::string_view> fragile = find_fragile_nodes(editor_);
    for (int index = 0; index < editor_.node_count(); ++index)
      verdicts_.push_back(judge(editor_, index, options, fragile[index]));
    settle_tables(editor_, verdicts_, options.target);
  }

  Plan run() && {
    for (const auto& [name, parameters] : learned_) plan_.tensors[name] = {parameters, true};
    survey_layers();
    for (Verdict& verdict : verdicts_) {
      if (const Step* step = std::get_if<Step>(&verdict)) {
        if (std::string objection = objection_to(*step); objection.empty()) {
          accept(*step);
        } else {
          verdict = std::move(objection);
        }
      }
    }
    settle_products();
    list_nodes();
    list_layers();
    return std::move(plan_);
  }

 private:
  static bool is_layer(const Step& step) {
    return step.kind == Kind::convolution || step.kind == Kind::product;
  }
  bool on_cpu() const { return plan_.target != Target::tensorrt; }
  bool is_integer(const std::string& tensor) const {
    const auto found = plan_.tensors.find(tensor);
    return found != plan_.tensors.end() && found->second.replaces_float;
  }
  std::vector<std::string> inputs_of(const Step& step) const {
    std::vector<std::string> names;
    names.reserve(step.inputs.size());
    for (const int position : step.inputs) names.push_back(editor_.node(step.node).input(position));
    return names;
  }

  /// An unobserved tensor borrows from the one before it, through operators that cannot widen a range.
  std::optional<ActivationParameters> parameters_for(std::string tensor) const {
    if (calibration_ == nullptr) return ActivationParameters{};
    while (!calibration_->unusable.contains(tensor)) {
      if (const auto found = plan_.tensors.find(tensor); found != plan_.tensors.end())
        return found->second.parameters;
      if (const auto found = calibration_->ranges.find(tensor); found != calibration_->ranges.end())
        return ActivationParameters::covering(found->second, !on_cpu());
      const int parent = editor_.producer(tensor);
      if (parent < 0) break;
      const onnx::NodeProto& node = editor_.node(parent);
      if (!moves_values(node) && !is(node, "AveragePool") && !is(node, "GlobalAveragePool") &&
          !is(node, "ReduceMean") && !is(node, "Clip"))
        break;
      tensor = node.input(0);
    }
    return std::nullopt;
  }

  std::string missing_range(const Step& step) const {
    std::vector<std::string> needed = inputs_of(step);
    if (on_cpu() && (step.kind == Kind::convolution || step.kind == Kind::combination))
      needed.push_back(step.results[0]);
    for (const std::string& tensor : needed) {
      if (parameters_for(tensor)) continue;
      const auto found = calibration_->unusable.find(tensor);
      return fmt::format("tensor {} {}", quote(tensor),
                         found == calibration_->unusable.end() ? "has no range" : found->second);
    }
    return "";
  }

  /// Layers run on integers wherever they can. The other steps go by what the layers around them do.
  void survey_layers() {
    for (const Verdict& verdict : std::views::reverse(verdicts_)) {
      const Step* step = std::get_if<Step>(&verdict);
      if (step == nullptr) continue;
      const bool layer = is_layer(*step) && missing_range(*step).empty();
      if (layer) layer_results_.insert(step->results[0]);
      for (const std::string& input : inputs_of(*step)) {
        if (layer) layer_inputs_.insert(input);
        if (layer || (!is_layer(*step) && leads_to_layer(*step))) before_layer_.insert(input);
      }
    }
  }

  bool leads_to_layer(const Step& step) const {
    return std::ranges::any_of(step.results,
                               [&](const std::string& result) { return before_layer_.contains(result); });
  }

  /// Empty if the step is to run on integers.
  std::string objection_to(const Step& step) const {
    if (is_layer(step)) return missing_range(step);
    if (step.inputs.empty()) return "";
    const onnx::NodeProto& node = editor_.node(step.node);
    const std::vector<std::string> inputs = inputs_of(step);
    const auto integer = [&](const std::string& tensor) { return is_integer(tensor); };
    const auto from_layer = [&](const std::string& tensor) { return layer_results_.contains(tensor); };
    const auto cheap = [&](const std::string& tensor) {
      return integer(tensor) || from_layer(tensor) || layer_inputs_.contains(tensor);
    };

    if (!on_cpu()) {
      const auto from_convolution = [&](const std::string& tensor) {
        return from_layer(tensor) && !is(editor_.node(editor_.producer(tensor)), "MatMul");
      };
      const bool residual = is(node, "Add") && std::ranges::any_of(inputs, from_convolution);
      return residual ? missing_range(step) : "TensorRT chooses its precision";
    }
    if (step.kind == Kind::movement) return integer(inputs[0]) ? "" : "its input is float";
    if (!std::ranges::all_of(inputs, cheap)) return "an input is float";
    if (!leads_to_layer(step) && std::ranges::none_of(inputs, integer))
      return "it stands between float tensors";
    if (std::string missing = missing_range(step); !missing.empty()) return missing;

    const auto scale = [&](const std::string& tensor) {
      return parameters_for(tensor).value_or(ActivationParameters{}).scale;
    };
    const auto swamped = [&](const std::string& tensor) {
      return scale(tensor) * widest_concat_ratio < scale(step.results[0]);
    };
    const bool final_concat = is(node, "Concat") && !leads_to_layer(step) && !is_integer(step.results[0]);
    return final_concat && std::ranges::any_of(inputs, swamped)
               ? "its inputs' ranges are too different for one scale"
               : "";
  }

  QuantizedTensor& quantize(const std::string& tensor) {
    if (!plan_.tensors.contains(tensor)) {
      const QuantizedTensor added{parameters_for(tensor).value_or(ActivationParameters{})};
      plan_.tensors[tensor] = added;
      plan_.calibrated.push_back(tensor);
    }
    return plan_.tensors[tensor];
  }

  void quantize_result(const Step& step) {
    QuantizedTensor& result = quantize(step.results[0]);
    result.replaces_float = true;
    // A search may overshoot the clamp by a fraction of a step, and the clamp could then not be dropped.
    if (step.clamp && !learned_.contains(step.results[0]) && result.parameters.zero_point == 0 &&
        step.clamp->max / 255 > ActivationParameters::least_scale) {
      result.parameters.scale = std::min(result.parameters.scale, step.clamp->max / 255);
    }
  }

  void accept(const Step& step) {
    const std::vector<std::string> inputs = inputs_of(step);
    for (const std::string& input : inputs) quantize(input);
    if (step.kind == Kind::movement) {
      for (const std::string& result : step.results)
        plan_.tensors.try_emplace(result, plan_.tensors.at(inputs[0]));
    } else if (on_cpu() && (step.kind == Kind::convolution || step.kind == Kind::combination)) {
      quantize_result(step);
    }
    plan_.steps.push_back(step);
  }

  /// A product gives float unless an integer node reads it, and then it must give nothing else.
  void settle_products() {
    for (Step& step : plan_.steps) {
      if (step.kind != Kind::product || !on_cpu()) continue;
      if (plan_.tensors.contains(step.results[0])) {
        quantize_result(step);
      } else if (step.clamp) {
        step.results = {editor_.node(step.clamp->node).input(0)};
        step.clamp.reset();
      }
    }
  }

  void list_layers() {
    std::map<std::string, std::size_t> by_table;
    for (const Step& step : plan_.steps) {
      if (step.kind == Kind::combination || step.kind == Kind::movement) continue;
      std::size_t index = plan_.layers.size();
      if (!step.table.empty()) index = by_table.try_emplace(step.table, index).first->second;
      Plan::Layer& layer = index < plan_.layers.size() ? plan_.layers[index] : plan_.layers.emplace_back();
      layer.nodes.push_back(editor_.node(step.node).name());
      if (on_cpu() && has_dynamic_form(editor_, step)) layer.product = layer.nodes.back();
    }
  }

  void list_nodes() {
    std::vector<bool> integer(editor_.node_count());
    for (const Step& step : plan_.steps) {
      // A Relu that no step took in keeps its input's parameters, but computes in float.
      integer[step.node] = !is(editor_.node(step.node), "Relu");
      if (step.bias) integer[step.bias->node] = true;
      if (step.clamp) integer[step.clamp->node] = true;
    }
    for (int index = 0; index < editor_.node_count(); ++index) {
      const onnx::NodeProto& node = editor_.node(index);
      if (integer[index]) {
        ++plan_.integer_nodes[node.op_type()];
      } else if (node.output_size() > 0 && is_float(editor_.dtype(node.output(0)).value_or(DType::float32))) {
        const std::string* reason = std::get_if<std::string>(&verdicts_[index]);
        plan_.float_nodes.push_back(
            {node.name(), node.op_type(), reason != nullptr ? *reason : "no integer kernel"});
      }
    }
  }

  const Editor editor_;
  const std::map<std::string, ActivationParameters>& learned_;
  const Calibration* calibration_;
  std::vector<Verdict> verdicts_;
  Names layer_inputs_;
  Names layer_results_;
  Names before_layer_;  // Tensors that reach a layer through nothing but other steps.
  Plan plan_;
};

}  // namespace

Plan draft_plan(Model& model, const PlanOptions& options) {
  return Planner(model.document(), options, nullptr).run();
}

Plan make_plan(Model& model, const PlanOptions& options, const Calibration& calibration) {
  return Planner(model.document(), options, &calibration).run();
}

}  // namespace bitgauge::graph
