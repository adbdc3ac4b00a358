#include "ir/graph.h"

#include <algorithm>
#include <utility>

namespace bitgauge::ir {

Value& Use::value() const { return *node->inputs[input]; }

const Constant* Value::float32() const {
  return constant && constant->is_readable() && dtype() == DType::float32 ? &*constant : nullptr;
}

std::optional<float> Value::scalar() const {
  if (!constant || !constant->is_readable() || element_count(constant->shape) != 1) return std::nullopt;
  return constant->floats().values[0];
}

Node* Value::sole_reader() const {
  return uses.size() == 1 && !is_output && uses[0].node->graph == graph ? uses[0].node : nullptr;
}

bool Node::is_any(std::initializer_list<std::string_view> standard_op_types) const {
  return domain.empty() && std::ranges::count(standard_op_types, op_type) > 0;
}

std::vector<Graph*> Node::subgraphs() const {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : attributes) {
    if (Graph* const* nested = std::get_if<Graph*>(&attribute.content)) graphs.push_back(*nested);
  }
  return graphs;
}

std::int64_t Node::integer(std::string_view attribute, std::int64_t otherwise) const {
  const auto* found = find<std::int64_t>(attribute);
  return found != nullptr ? *found : otherwise;
}

float Node::number(std::string_view attribute, float otherwise) const {
  const auto* found = find<float>(attribute);
  return found != nullptr ? *found : otherwise;
}

std::string Node::text(std::string_view attribute, std::string_view otherwise) const {
  const auto* found = find<std::string>(attribute);
  return found != nullptr ? *found : std::string(otherwise);
}

void Node::set(const std::string& attribute, Attribute::Content content) {
  erase(attribute);
  attributes.push_back({attribute, std::move(content)});
}

void Node::erase(std::string_view attribute) {
  std::erase_if(attributes, [&](const Attribute& each) { return each.name == attribute; });
}

bool Graph::encloses(const Graph* other) const {
  while (other != nullptr && other != this) other = other->owner != nullptr ? other->owner->graph : nullptr;
  return other == this;
}

}  // namespace bitgauge::ir
