// Every input is followed through the graph as if it were a mask, with what its zeros and its ones turn into.
// It is one if either comes to hide scores from a Softmax, or positions from a sum.
#include "calibrate/masks.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>

#include "data/text.h"
#include "ir/operators.h"

namespace bitgauge::calibration {
namespace {

using ir::Node;
using ir::Value;
using Inputs = Masks::Inputs;

/// A score this low is hidden.
constexpr float hidden = -100;

/// What is known of one tensor.
struct Flow {
  /// The input that it is made from, if any, and what that input's 0 and 1 have become.
  const Value* origin = nullptr;
  std::array<float, 2> levels{0, 1};
  /// Whether it has been through a layer or a table.
  bool is_activation = false;
  Inputs sequence = 0;
  /// For scores of attention, the inputs that give the keys.
  Inputs keys = 0;
};

struct Arithmetic {
  float (*apply)(float, float);
  /// What another mask, such as a causal one, is where it hides nothing.
  float neutral;
};

const std::map<std::string_view, Arithmetic> arithmetic{
    {"Add", {[](float a, float b) { return a + b; }, 0}},
    {"And", {[](float a, float b) -> float { return a != 0 && b != 0; }, 1}},
    {"Equal", {[](float a, float b) -> float { return a == b; }, 0}},
    {"Greater", {[](float a, float b) -> float { return a > b; }, 0}},
    {"Less", {[](float a, float b) -> float { return a < b; }, 1}},
    {"Mul", {[](float a, float b) { return a == 0 || b == 0 ? 0 : a * b; }, 1}},
    {"Or", {[](float a, float b) -> float { return a != 0 || b != 0; }, 0}},
    {"Sub", {[](float a, float b) { return a - b; }, 0}},
};

/// Where fused operators take a mask.
const std::map<std::string_view, int> mask_inputs{
    {"Attention", 3}, {"EmbedLayerNormalization", 7}, {"MultiHeadAttention", 4}};

/// A `padding_mask` is not among them: libraries disagree on whether its ones are the padding.
bool names_a_mask(const std::string& input) {
  const std::string name = data::letters_of(input);
  return name == "mask" || name.ends_with("attentionmask") || name.ends_with("attnmask") ||
         name.ends_with("inputmask");
}

/// The one number that a tensor is filled with.
std::optional<float> filling_of(const Value* value) {
  while (value != nullptr && value->producer != nullptr && has(*value->producer, ir::Trait::rearranges))
    value = value->producer->input(0);
  if (value != nullptr && value->producer != nullptr && value->producer->is("ConstantOfShape")) {
    const auto* filling = value->producer->find<ir::Constant>("value");
    return filling != nullptr && filling->is_readable() && element_count(filling->shape) == 1
               ? filling->floats().values[0]
               : 0;
  }
  return value != nullptr ? value->scalar() : std::nullopt;
}

class Tracer {
 public:
  explicit Tracer(const ir::Model& model) {
    for (int index = 0; const ir::Graph::Port& input : model.main().inputs) {
      if (index < 64) flows[input.value] = {.origin = input.value, .sequence = Inputs{1} << index++};
    }
    for (const Node* node : model.nodes()) {
      if (node->is_any({"Shape", "Size"})) continue;
      note_use(*node);
      const Flow flow = after(*node);
      for (const Value* output : node->outputs) {
        if (output != nullptr) flows[output] = flow;
      }
    }
  }

  std::unordered_map<const Value*, Flow> flows;
  std::vector<Masks::Found> in_attention;
  std::vector<Masks::Found> in_sums;
  /// Inputs whose zeros let an activation through, as in filling gaps. There they mark what matters.
  std::set<const Value*> selectors;

 private:
  Flow at(const Node& node, int input) const {
    const auto found = flows.find(node.input(input));
    return found != flows.end() ? found->second : Flow{};
  }

  float level(const Node& node, int input, int bit, float otherwise) const {
    const Flow flow = at(node, input);
    return flow.origin != nullptr ? flow.levels[bit] : filling_of(node.input(input)).value_or(otherwise);
  }

  /// What the node makes of a 0 or a 1 of the mask, if it is a node that masks are made with.
  std::optional<float> evaluate(const Node& node, int bit) const {
    if (node.is("Cast") && node.output()->dtype() == DType::boolean) return level(node, 0, bit, 0) != 0;
    if (node.is("Not")) return level(node, 0, bit, 0) == 0;
    if (node.is("Neg")) return -level(node, 0, bit, 0);
    if (node.is("Where")) {
      const bool first =
          at(node, 0).origin != nullptr ? level(node, 0, bit, 0) != 0 : at(node, 1).origin != nullptr;
      return level(node, first ? 1 : 2, bit, 0);
    }
    if (const auto found = arithmetic.find(node.op_type); found != arithmetic.end()) {
      const auto [apply, neutral] = found->second;
      return apply(level(node, 0, bit, neutral), level(node, 1, bit, neutral));
    }
    const bool moves = has(node, ir::Trait::rearranges) || node.is_any({"Gather", "GatherND", "Pad", "Tile"});
    return moves && at(node, 0).origin != nullptr ? std::optional(at(node, 0).levels[bit]) : std::nullopt;
  }

  Flow after(const Node& node) const {
    Flow flow{.is_activation =
                  !weight_inputs(node).empty() || (node.is("Gather") && node.float32(0) != nullptr)};
    Inputs of_activations = 0;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const Flow given = at(node, input);
      if (flow.origin == nullptr) flow.origin = given.origin;
      flow.is_activation |= given.is_activation;
      flow.sequence |= given.sequence;
      flow.keys |= given.keys;
      if (given.is_activation) of_activations |= given.sequence;
    }
    if (of_activations != 0) flow.sequence = of_activations;
    if (node.is("MatMul") && at(node, 0).is_activation && at(node, 1).is_activation)
      return {.is_activation = true, .sequence = at(node, 0).sequence, .keys = at(node, 1).sequence};
    const std::optional<float> zero =
        flow.is_activation || flow.origin == nullptr ? std::nullopt : evaluate(node, 0);
    if (!zero) flow.origin = nullptr;
    if (zero) flow.levels = {*zero, evaluate(node, 1).value_or(*zero)};
    return flow;
  }

  static void note(std::vector<Masks::Found>& list, const Flow& mask, bool ones_are_padding,
                   Inputs sequence) {
    const auto found =
        std::ranges::find(list, mask.origin->name, [](const auto& each) { return each.mask.input; });
    (found != list.end() ? *found : list.emplace_back(data::Mask{mask.origin->name, ones_are_padding}))
        .sequence |= sequence;
  }

  void note_use(const Node& node) {
    if (const auto found = mask_inputs.find(node.op_type); found != mask_inputs.end()) {
      const Flow mask = at(node, found->second);
      if (mask.origin != nullptr && mask.levels[0] != mask.levels[1])
        note(in_attention, mask, mask.levels[1] < mask.levels[0],
             at(node, at(node, 1).is_activation ? 1 : 0).sequence);
    }
    if (!node.is_any({"Add", "Mul", "Sub", "Where"})) return;
    if (node.is("Where") && at(node, 0).origin != nullptr &&
        at(node, level(node, 0, 0, 0) != 0 ? 1 : 2).is_activation)
      selectors.insert(at(node, 0).origin);
    Flow mask;
    Flow masked;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const Flow given = at(node, input);
      if (given.is_activation) masked = given;
      if (given.origin != nullptr) mask = given;
    }
    if (mask.origin == nullptr || !masked.is_activation) return;
    const float zero = evaluate(node, 0).value_or(0);
    const float one = evaluate(node, 1).value_or(0);
    if (!node.is("Mul") && (zero <= hidden) != (one <= hidden))
      return note(in_attention, mask, one <= hidden, masked.keys != 0 ? masked.keys : masked.sequence);
    if (node.is("Mul") && zero != 0) selectors.insert(mask.origin);
    const auto sums = [](const ir::Use& use) { return use.node->is_any({"ReduceSum", "ReduceMean"}); };
    if (node.is("Mul") && (zero == 0) != (one == 0) &&
        (node.output()->is_output || std::ranges::any_of(node.output()->uses, sums)))
      note(in_sums, mask, one == 0, masked.sequence);
  }
};

}  // namespace

Masks::Masks(const ir::Model& model) {
  const Tracer tracer(model);
  masks_ = tracer.in_attention;
  // Beside attention's mask, one that only picks positions for a sum marks a span and not the padding.
  for (const Found& found : tracer.in_sums) {
    const auto same_sequence = [&](const Found& other) { return (other.sequence & found.sequence) != 0; };
    if (std::ranges::none_of(masks_, same_sequence)) masks_.push_back(found);
  }
  // An operator that we do not know may be all that reads it.
  for (const ir::Graph::Port& input : masks_.empty() ? model.main().inputs : std::vector<ir::Graph::Port>()) {
    if (names_a_mask(input.value->name) && !tracer.selectors.contains(input.value))
      masks_.push_back({{input.value->name}});
  }
  if (masks_.size() < 2) return;
  for (const auto& [value, flow] : tracer.flows) sequences_[value->name] = flow.sequence;
}

std::optional<data::Mask> Masks::of(const std::string& tensor) const {
  if (masks_.size() == 1) return masks_[0].mask;
  const auto found = sequences_.find(tensor);
  for (const auto& [mask, sequence] : masks_) {
    if (found != sequences_.end() && found->second != 0 && (found->second & ~sequence) == 0) return mask;
  }
  return std::nullopt;
}

}  // namespace bitgauge::calibration
