#include "targets/cpu/factors.h"

#include <algorithm>
#include <set>

namespace bitgauge::targets::cpu {
namespace {

using ir::Node;
using ir::Value;
using Factors = std::vector<float>;

/// The stored weights of a Conv that computes in float, or null.
const ir::Constant* integer_weights(const Node& node) {
  const Node* step = node.is("Conv") ? node.parent(1) : nullptr;
  const auto scales = [&] { return step != nullptr && step->is("Mul") && step->float32(1) != nullptr; };
  if (!scales()) return nullptr;
  while (scales()) step = step->parent(0);
  if (step == nullptr || !step->is("Cast")) return nullptr;
  const std::optional<ir::Constant>& integers = step->input(0)->constant;
  return integers ? &*integers : nullptr;
}

/// The constant of a Mul or Min, if it has a number for each channel that all the Convs after it read.
std::optional<Factors> factors_before_layers(const Node& node) {
  const ir::Constant* constant = node.float32(1);
  if (constant == nullptr || constant->shape.size() < 2 || node.output()->is_output) return std::nullopt;
  const std::int64_t channels = constant->shape[0];
  const auto takes_them = [&](const ir::Use& use) {
    const ir::Constant* weight = integer_weights(*use.node);
    if (use.input != 0 || weight == nullptr || weight->shape.size() != constant->shape.size() + 1)
      return false;
    const std::int64_t groups = use.node->integer("group", 1);
    return groups == 1 ? weight->shape[1] == channels : groups == channels && weight->shape[0] == channels;
  };
  const bool fits =
      element_count(constant->shape) == channels && std::ranges::all_of(node.output()->uses, takes_them);
  return fits ? std::optional(constant->floats().values) : std::nullopt;
}

/// Multiplies a constant operand that has `rank` axes along one of them.
void multiply(ir::Model& model, ir::Use use, const Factors& factors, int rank, int axis) {
  Dims shape;
  for (int at = 0; at < rank; ++at) shape.push_back(at == axis ? std::ssize(factors) : 1);
  // The scales of the filters come first, and stay one list.
  while (axis == 0 && use.value().producer != nullptr && use.value().producer->parent(0) != nullptr &&
         use.value().producer->parent(0)->is("Mul"))
    use = {use.value().producer, 0};
  Value& operand = use.value();
  const std::string name = operand.name + "_rescaled";
  const Node* scaling = operand.producer;
  const ir::Constant* list = scaling != nullptr ? scaling->float32(1) : operand.float32();
  Floats numbers{shape, factors};
  const bool merges = list != nullptr && list->shape == shape;
  if (merges)
    std::ranges::transform(factors, list->floats().values, numbers.values.begin(), std::multiplies());
  Value* result = &model.add_constant(name, ir::Constant::of(numbers));
  if (!merges || scaling != nullptr) {
    result = &model.add(scaling != nullptr ? *scaling->graph : model.main(), "Mul",
                        {merges ? scaling->input(0) : &operand, result}, name);
  }
  model.set_input(*use.node, use.input, result);
}

/// Makes the Conv and the Clip before a Min give shares of its bounds, which then are all 1.
bool divide_by_bounds(ir::Model& model, const Node& min, Factors bounds) {
  Node* const clip = min.parent(0);
  Node* const layer = clip != nullptr && clip->is("Clip") ? clip->parent(0) : nullptr;
  if (layer == nullptr || integer_weights(*layer) == nullptr || layer->output()->sole_reader() != clip ||
      clip->output()->sole_reader() != &min)
    return false;
  const int rank = min.float32(1)->shape.size() + 1;
  for (float& bound : bounds) bound = 1 / bound;
  multiply(model, {layer, 1}, bounds, rank, 0);
  if (layer->input(2) != nullptr) multiply(model, {layer, 2}, bounds, 1, 0);
  model.set_input(*clip, 2, &model.add_constant("one", ir::Constant::of(Floats{{}, {1}})));
  return true;
}

/// Takes `node` out of the path of the Convs that read it.
void give_to_readers(ir::Model& model, const Node& node, const Factors& factors) {
  const int rank = node.float32(1)->shape.size() + 1;
  for (const ir::Use& use : std::vector(node.output()->uses)) {
    multiply(model, {use.node, 1}, factors, rank, use.node->integer("group", 1) == 1 ? 1 : 0);
    model.set_input(*use.node, 0, node.input(0));
  }
}

}  // namespace

void move_factors_into_weights(ir::Model& model, const Layout& layout) {
  std::set<const Node*> seen;
  std::vector<const Node*> multiplications;
  for (const Step& step : layout.steps) {
    const Node* before = step.has_rescaled_input ? step.node->parent(0) : nullptr;
    if (before != nullptr && before->is("Mul") && seen.insert(before).second)
      multiplications.push_back(before);
  }
  for (const Node* node : multiplications) {
    if (const std::optional<Factors> factors = factors_before_layers(*node))
      give_to_readers(model, *node, *factors);
  }
}

void move_bounds_into_weights(ir::Model& model) {
  for (const Node* node : model.nodes()) {
    const std::optional<Factors> bounds = node->caps_channels ? factors_before_layers(*node) : std::nullopt;
    if (bounds && divide_by_bounds(model, *node, *bounds)) give_to_readers(model, *node, *bounds);
  }
  model.tidy();
}

}  // namespace bitgauge::targets::cpu
