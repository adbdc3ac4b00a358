#include "evaluate/alignment.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "core/dispatch.h"
#include "core/fail.h"
#include "ir/operators.h"
#include "ir/standard.h"
#include "passes/prepare.h"
#include "passes/random_numbers.h"

namespace bitgauge::evaluation {
namespace {

using ir::Node;
using ir::Value;
using Values = std::unordered_set<const Value*>;

/// The inputs from this one on decide the shape of the node's output.
std::optional<int> first_size_input(const Node& node) {
  if (node.is_any({"ConstantOfShape", "Range"})) return 0;
  if (node.is_any({"Expand", "Pad", "Reshape", "Slice", "Tile", "TopK"})) return 1;
  return node.is("Resize") ? std::optional(2) : std::nullopt;
}

Values find_sizes(const std::vector<Node*>& nodes) {
  Values sizes;
  for (const Node* node : std::views::reverse(nodes)) {
    const bool gives_size =
        std::ranges::any_of(node->outputs, [&](const Value* output) { return sizes.contains(output); });
    const bool passes_on =
        gives_size && weight_inputs(*node).empty() &&
        !node->is_any({"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape", "Size"});
    const std::optional<int> first = passes_on ? 0 : first_size_input(*node);
    for (int input = first.value_or(0); first && input < std::ssize(node->inputs); ++input) {
      if (node->input(input) != nullptr) sizes.insert(node->input(input));
    }
  }
  return sizes;
}

bool rounds(const Node& node) {
  const auto holds_floats = [](const Value* value) {
    return value != nullptr && is_float(value->dtype().value_or(DType::int8));
  };
  if (node.is("Cast"))
    return holds_floats(node.input(0)) && node.output()->dtype() && !holds_floats(node.output());
  return node.is_any({"Ceil", "Floor", "Round"}) && holds_floats(node.input(0));
}

Value& add_cast(ir::Model& model, Value& value, const std::string& name) {
  const int float32 = ir::onnx_type_of(DType::float32);
  Value& cast = model.add(model.main(), "Cast", {&value}, name, {{"to", std::int64_t{float32}}});
  cast.type = float32;
  return cast;
}

}  // namespace

Alignment::Alignment(const ir::Model& model)
    : draws_numbers_(std::ranges::any_of(model.nodes(), passes::draws_numbers)) {
  const std::vector<Node*> nodes = model.nodes();
  const Values sizes = find_sizes(nodes);
  Values from_layers;
  for (const Node* node : nodes) {
    const bool reads_layers =
        std::ranges::any_of(node->inputs, [&](const Value* input) { return from_layers.contains(input); });
    if (reads_layers && node->graph == &model.main() && sizes.contains(node->output()) && rounds(*node)) {
      lengths_.push_back(node->output()->name);
    } else if (!weight_inputs(*node).empty() ||
               (reads_layers && !node->is_any({"ConstantOfShape", "Shape", "Size"}))) {
      for (const Value* output : node->outputs) {
        if (output != nullptr) from_layers.insert(output);
      }
    }
  }
}

void Alignment::restrict_to(const ir::Model& other) {
  std::erase_if(lengths_, [&](const std::string& name) {
    const Value* value = other.find(name);
    return value == nullptr || value->producer == nullptr || value->graph != &other.main();
  });
}

bool Alignment::expose(ir::Model& model) const {
  passes::convert(model);
  infer_types(model);
  const bool repeats = passes::fix_random_numbers(model);
  for (const std::string& name : lengths_) {
    const Value* length = model.find(name);
    if (length == nullptr || length->producer == nullptr)
      fail("the length {} cannot be followed in both models", quote(name));
    model.add_output(model.main(), add_cast(model, *length->producer->input(0), name + " before rounding"));
  }
  return repeats;
}

bool Alignment::lead(ir::Model& model) const {
  const bool repeats = expose(model);
  for (const std::string& name : lengths_)
    model.add_output(model.main(), add_cast(model, *model.find(name), name + "_led"));
  model.tidy();
  return repeats;
}

void Alignment::follow(ir::Model& model) const {
  expose(model);
  for (const std::string& name : lengths_) {
    Value& given =
        model.add_value(&model.main(), model.unique_name(name + "_led"), ir::onnx_type_of(DType::float32));
    model.main().inputs.push_back({&given});
    Value& length = *model.find(name);
    const std::int64_t type = length.type != ir::unknown_type ? length.type : given.type;
    model.become(*length.producer, "Cast", {&given});
    length.producer->set("to", type);
  }
  model.tidy();
}

}  // namespace bitgauge::evaluation
