#include "targets/layout.h"

#include <algorithm>
#include <utility>

#include "ir/operators.h"

namespace bitgauge::targets {

using formats::ActivationParameters;
using Kind = Step::Kind;

Layout::Layout(const Target& target, const ir::Model& model, std::optional<Ranges> ranges)
    : target_(&target), ranges_(std::move(ranges)) {
  for (ir::Value* value : model.values()) {
    if (value->learned_activation) tensors[value->name] = {value, *value->learned_activation, true};
  }
}

std::optional<ActivationParameters> Layout::parameters_for(const ir::Value& tensor) const {
  if (!ranges_) return ActivationParameters{};
  for (const ir::Value* value = &tensor; value != nullptr;) {
    if (is_quantized(*value)) return parameters_of(*value);
    if (const auto found = ranges_->find(value->name); found != ranges_->end()) {
      const std::optional<Range>& range = found->second;
      if (!range) break;
      return ActivationParameters::covering(*range, target_->abilities().activations);
    }
    if (value->producer != nullptr && value->producer->is("HardSigmoid") &&
        target_->abilities().rounds_results)
      return gate_parameters();
    value = value->producer != nullptr && has(*value->producer, ir::Trait::narrows)
                ? value->producer->input(0)
                : nullptr;
  }
  return std::nullopt;
}

bool Layout::rounds_result(const Step& step) const {
  return target_->abilities().rounds_results &&
         (step.kind == Kind::convolution || step.kind == Kind::combination || step.kind == Kind::mapping);
}

const ir::Value* Layout::lacks_range(const Step& step) const {
  for (const int position : step.inputs) {
    if (!parameters_for(*step.node->input(position))) return step.node->input(position);
  }
  return rounds_result(step) && !parameters_for(step.result()) ? &step.result() : nullptr;
}

bool Layout::is_integer(const ir::Value& tensor) const {
  const auto found = tensors.find(tensor.name);
  return found != tensors.end() && found->second.replaces_float;
}

QuantizedTensor& Layout::quantize(ir::Value& tensor) {
  if (!is_quantized(tensor)) {
    const QuantizedTensor added{&tensor, parameters_for(tensor).value_or(ActivationParameters{})};
    tensors[tensor.name] = added;
    calibrated.push_back(&tensor);
  }
  return tensors.at(tensor.name);
}

void Layout::quantize_result(const Step& step) {
  QuantizedTensor& result = quantize(step.result());
  result.replaces_float = true;
  if (!step.clamp || step.result().learned_activation || result.parameters.zero_point != 0) return;
  // A search may overshoot the clamp by a step or so, and the clamp could then not be dropped.
  const float at_clamp = step.clamp->max / 255;
  if (at_clamp > ActivationParameters::least_scale && result.parameters.scale < 1.05F * at_clamp)
    result.parameters.scale = std::min(result.parameters.scale, at_clamp);
}

void Layout::add(const Step& step) {
  for (const int position : step.inputs) quantize(*step.node->input(position));
  if (step.kind == Kind::movement) {
    const ActivationParameters parameters = parameters_of(*step.node->input(0));
    for (ir::Value* result : step.results) tensors.try_emplace(result->name, result, parameters, true);
  } else if (step.node->is("HardSigmoid")) {
    tensors[step.result().name] = {&step.result(), gate_parameters(), true};
  } else if (rounds_result(step)) {
    quantize_result(step);
  }
  steps.push_back(step);
}

void Layout::settle_products() {
  for (Step& step : steps) {
    if (step.kind != Kind::product || !target_->abilities().rounds_results) continue;
    if (is_quantized(step.result())) {
      quantize_result(step);
    } else if (step.clamp) {
      step.results = {step.clamp->nodes[0]->input(0)};
      step.clamp.reset();
    }
  }
}

}  // namespace bitgauge::targets
