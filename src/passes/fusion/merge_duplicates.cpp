#include <algorithm>
#include <map>
#include <tuple>

#include "ir/operators.h"
#include "passes/fusion/steps.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Constant;
using ir::Node;
using ir::Value;
using Fingerprint = std::tuple<int, Integers, std::string>;

Fingerprint fingerprint(const Constant& constant) {
  return {constant.type, Integers(constant.shape.begin(), constant.shape.end()),
          constant.blob->read([](std::string_view bytes) { return std::string(bytes); })};
}

/// Weights keep their names, even where two are equal.
bool is_setting(const Constant& constant) {
  const bool is_integer = ir::dtype_of(constant.type) == DType::int64;
  return constant.is_readable() && constant.shape.size() <= 1 &&
         element_count(constant.shape) <= (is_integer ? Dims::max_rank : 1);
}

bool is_same(const ir::Attribute& first, const ir::Attribute& second) {
  const auto compare = [&]<class T>(const T& ours) {
    const T* theirs = std::get_if<T>(&second.content);
    if (theirs == nullptr) return false;
    if constexpr (std::is_same_v<T, Constant>) {
      return is_setting(ours) && is_setting(*theirs) && fingerprint(ours) == fingerprint(*theirs);
    } else if constexpr (std::is_same_v<T, ir::Attribute::Carried>) {
      return ours.bytes == theirs->bytes;
    } else {
      return ours == *theirs;
    }
  };
  return first.name == second.name && std::visit(compare, first.content);
}

bool may_merge(const Node& node) {
  const bool is_layer =
      node.is_any({"Gather", "Gemm", "MatMul"}) && (node.float32(0) != nullptr || node.float32(1) != nullptr);
  return node.domain.empty() && node.outputs.size() == 1 && node.output() != nullptr && !is_layer &&
         !has(node, ir::Trait::draws_numbers);
}

}  // namespace

void merge_duplicates(ir::Model& model) {
  std::map<Fingerprint, Value*> constants;
  for (Value* value : model.values()) {
    if (!value->constant || !is_setting(*value->constant)) continue;
    Value*& first = constants[fingerprint(*value->constant)];
    if (first == nullptr) {
      first = value;
      continue;
    }
    // The shortest name is written once for each reader.
    if (value->name.size() < first->name.size()) std::swap(first, value);
    model.replace_uses(*value, *first);
  }

  std::map<std::tuple<const ir::Graph*, std::string, std::vector<Value*>>, std::vector<const Node*>> seen;
  for (const Node* node : model.nodes()) {
    if (!may_merge(*node)) continue;
    std::vector<const Node*>& alike = seen[{node->graph, node->op_type, node->inputs}];
    const auto twin = std::ranges::find_if(alike, [&](const Node* other) {
      return std::ranges::equal(node->attributes, other->attributes, is_same);
    });
    if (twin == alike.end()) {
      alike.push_back(node);
    } else {
      model.replace_uses(*node->output(), *(*twin)->output());
    }
  }
}

}  // namespace bitgauge::passes::fusion
