#include "published/join.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "core/fail.h"
#include "ir/files.h"
#include "ir/graph_copier.h"
#include "ir/standard.h"

namespace bitgauge::published {
namespace {

using ir::Graph;
using ir::Model;
using ir::Node;
using ir::Value;
using Ports = std::vector<Graph::Port>;

std::string gate_name(std::size_t part) { return fmt::format("bitgauge_part_{}", part); }

/// Copies one part into the branch of its If.
class Importer final : public ir::GraphCopier {
 public:
  Importer(Model& whole, std::unordered_set<std::string>& node_names)
      : GraphCopier(whole), node_names_(node_names) {}

  /// Returns the inputs and outputs that the main graph gains.
  std::pair<Ports, Ports> add(const Model& part, Node& gate) {
    Graph& running = target_.add_graph(gate, "then_branch");
    Graph& idle = target_.add_graph(gate, "else_branch");
    Ports outputs;
    for (const Graph::Port& port : part.main().outputs) {
      const std::optional<DType> dtype = port.value->dtype();
      if (!dtype) fail("{}: output {} is not a tensor of numbers", name_of(part), quote(port.value->name));
      outputs.push_back({&fresh(*port.value)});
      target_.set_output(gate, static_cast<int>(gate.outputs.size()), outputs.back().value);
      target_.add_output(idle, target_.add_constant("nothing", ir::Constant::of(Tensor(*dtype, {0}).view())));
    }
    graphs_[&part.main()] = &running;
    Ports inputs = copies_of(part.main().inputs, target_.main());
    copy_nodes(part.main(), running);
    running.outputs = copies_of(part.main().outputs, running);
    return {std::move(inputs), std::move(outputs)};
  }

 private:
  Value& fresh(const Value& like) {
    return target_.add_value(
        nullptr, target_.find(like.name) == nullptr ? like.name : target_.unique_name(like.name), like.type);
  }

  Value& make_value(const Value& value) override {
    Value& copy = fresh(value);
    if (const auto home = graphs_.find(value.home); home != graphs_.end()) copy.home = home->second;
    return copy;
  }

  void place(const Node& node, Graph& into) override {
    Node& copy = begin_copy(node, into);
    target_.reserve_name(node.name);
    copy.name = node.name.empty() || node_names_.insert(node.name).second ? node.name
                                                                          : target_.unique_name(node.name);
    node_names_.insert(copy.name);
    copy.given_name = node.given_name;
    copy_attributes(node, copy);
  }

  std::unordered_set<std::string>& node_names_;
};

/// Puts the nodes of one branch in the place of an If of the main graph.
void inline_branch(Model& model, Node& choice, bool condition) {
  Graph& main = model.main();
  Graph& branch = **choice.find<Graph*>(condition ? "then_branch" : "else_branch");
  for (Value* value : model.values()) {
    if (value->graph == &branch) value->graph = &main;
    if (value->home == &branch) value->home = &main;
  }
  for (Node* node : std::exchange(branch.nodes, {})) {
    if (node->graph == &branch) main.nodes.emplace_back(node)->graph = &main;
  }
  for (std::size_t index = 0; index < choice.outputs.size(); ++index) {
    Value& result = *branch.outputs[index].value;
    if (choice.outputs[index] != nullptr) model.replace_uses(*choice.outputs[index], result);
    for (Graph::Port& port : main.outputs) {
      if (port.value == choice.outputs[index]) port.value = &result;
    }
  }
  model.remove(choice);
}

/// Gives the model's inputs and outputs the names and shapes that `outline` has in the same places, and drops
/// what they do not need.
void adopt(Model& model, const Model& outline) {
  Graph& main = model.main();
  main.name = outline.main().name;
  for (std::unordered_set<const Value*> taken; Graph::Port& port : main.outputs) {
    if (port.value->producer != nullptr && taken.insert(port.value).second) continue;
    port.value = &model.add(main, "Identity", {port.value}, "output");
  }
  model.tidy();
  for (const Value* value : model.values()) {
    if (value->graph == &main && value->producer == nullptr &&
        std::ranges::count(main.inputs, value, &Graph::Port::value) == 0)
      fail("{} cannot be written, because it would need the input {}", name_of(outline), quote(value->name));
  }
  for (const auto& [ours, theirs] :
       {std::pair{&main.inputs, &outline.main().inputs}, {&main.outputs, &outline.main().outputs}}) {
    for (auto port = ours->begin(); const Graph::Port& wanted : *theirs) {
      const std::string& name = wanted.value->name;
      Value* const holder = model.find(name);
      if (ours == &main.outputs && std::ranges::count(main.inputs, holder, &Graph::Port::value) > 0) {
        port->value = holder;
      } else if (holder != port->value) {
        if (holder != nullptr) model.rename(*holder, model.unique_name(name));
        model.rename(*port->value, name);
      }
      port++->declared = wanted.declared;
    }
  }
  model.tidy();
  model.header.metadata.insert(outline.header.metadata.begin(), outline.header.metadata.end());
  model.header.carried = outline.header.carried;
  model.header.files = outline.header.files;
}

Node* find_choice(const Model& merged) {
  const Value* flag = merged.find(branch_input);
  return flag != nullptr && flag->sole_reader() != nullptr && flag->sole_reader()->is("If")
             ? flag->sole_reader()
             : nullptr;
}

/// Those of `ours` that `theirs` name, in their order.
Ports ports_like(const Ports& ours, const Ports& theirs) {
  Ports found;
  for (const Graph::Port& wanted : theirs) {
    std::ranges::copy_if(ours, std::back_inserter(found),
                         [&](const Graph::Port& port) { return port.value->name == wanted.value->name; });
  }
  return found;
}

}  // namespace

Model outline_of(const Model& model) {
  Model outline;
  outline.header = model.header;
  Graph& main = outline.main();
  main.name = model.main().name;
  for (Ports Graph::* const ports : {&Graph::inputs, &Graph::outputs}) {
    for (Graph::Port& port : main.*ports = model.main().*ports)
      port.value = &outline.add_value(&main, port.value->name, port.value->type);
  }
  return outline;
}

Model join(std::vector<Model> parts) {
  Model whole;
  Graph& main = whole.main();
  main.name = "parts";
  Value& selector = whole.add_value(&main, "bitgauge_part", ir::onnx_type_of(DType::int64));
  const int opset = std::ranges::max(parts | std::views::transform(&Model::opset));
  std::vector<Node*> gates;
  for (std::int64_t index = 0; Model& part : parts) {
    if (part.opset() < opset) convert_opset(part, opset);
    part.tidy();
    whole.header.ir_version = std::max(whole.header.ir_version, part.header.ir_version);
    whole.header.opsets.insert(part.header.opsets.begin(), part.header.opsets.end());
    Value& number =
        whole.add_constant("bitgauge_number", ir::Constant::of(TensorView(&index, DType::int64, {})));
    Value& runs = whole.add(main, "Equal", {&selector, &number}, "bitgauge_runs");
    gates.emplace_back(&whole.add_unnamed_node(main, "If", {&runs}, {}))->name = gate_name(index++);
  }
  std::unordered_set<std::string> node_names;
  main.inputs = {{&selector}};
  for (std::size_t index = parts.size(); index-- > 0;) {
    const auto [inputs, outputs] = Importer(whole, node_names).add(parts[index], *gates[index]);
    main.inputs.insert(main.inputs.begin(), inputs.begin(), inputs.end());
    main.outputs.insert(main.outputs.begin(), outputs.begin(), outputs.end());
  }
  whole.tidy();
  return whole;
}

Model take_part(Model joined, std::span<const Model> outlines, std::size_t index) {
  Graph& main = joined.main();
  for (Ports Graph::* const ports : {&Graph::inputs, &Graph::outputs}) {
    auto first = (main.*ports).begin();
    for (const Model& earlier : outlines.first(index)) first += std::ssize(earlier.main().*ports);
    main.*ports = Ports(first, first + std::ssize(outlines[index].main().*ports));
  }
  inline_branch(joined, **std::ranges::find(main.nodes, gate_name(index), &Node::name), true);
  adopt(joined, outlines[index]);
  return joined;
}

bool has_branch(const Model& merged, const Model& outline) {
  return find_choice(merged) != nullptr &&
         std::ranges::all_of(std::array{&Graph::inputs, &Graph::outputs}, [&](Ports Graph::* ports) {
           return ports_like(merged.main().*ports, outline.main().*ports).size() ==
                  (outline.main().*ports).size();
         });
}

Model take_branch(Model merged, const Model& outline, bool has_past) {
  for (Ports Graph::* const ports : {&Graph::inputs, &Graph::outputs})
    merged.main().*ports = ports_like(merged.main().*ports, outline.main().*ports);
  inline_branch(merged, *find_choice(merged), has_past);
  adopt(merged, outline);
  return merged;
}

}  // namespace bitgauge::published
