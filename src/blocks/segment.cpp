#include "blocks/segment.h"

#include "ir/graph_copier.h"

namespace bitgauge::blocks {
namespace {

class Cutter final : public ir::GraphCopier {
 public:
  using GraphCopier::GraphCopier;

  void place(const ir::Node& node, ir::Graph& into) override {
    ir::Node& copy = begin_copy(node, into);
    copy.name = node.name;
    copy_attributes(node, copy);
  }

 private:
  ir::Value& make_value(const ir::Value& value) override {
    return target_.add_value(nullptr, value.name, value.type);
  }
};

}  // namespace

Segment::Segment(const ir::Model& whole, std::span<const ir::Node* const> nodes,
                 std::span<const ir::Value* const> wanted,
                 const std::function<int(const ir::Value&)>& type_of) {
  model.header = {
      .ir_version = whole.header.ir_version, .opsets = whole.header.opsets, .files = whole.header.files};
  ir::Graph& graph = model.main();
  graph.name = "segment";
  Cutter cutter(model);
  for (const ir::Node* node : nodes) cutter.place(*node, graph);
  for (const ir::Value* value : wanted) model.add_output(graph, *cutter.copy_of(value));
  model.tidy();
  for (ir::Value* value : model.values()) {
    if (value->graph != nullptr || value->constant) continue;
    const ir::Value& original = *whole.find(value->name);
    for (const ir::Graph::Port& port : whole.main().inputs) {
      if (port.value == &original) value->constant = port.preset;
    }
    if (value->constant) continue;
    value->graph = &graph;
    value->type = original.type != ir::unknown_type ? original.type : type_of(original);
    graph.inputs.push_back({value});
    inputs.push_back(&original);
  }
}

}  // namespace bitgauge::blocks
