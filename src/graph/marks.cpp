#include "graph/marks.h"

#include <algorithm>
#include <set>

#include "graph/editor.h"
#include "graph/model_file.h"

namespace bitgauge::graph {
namespace {

constexpr const char* blocked_domain = "com.microsoft.nchwc";

/// Whether the observer can do with the input of `node`. The blocked layout pads the channels to a multiple
/// of 8 or 16.
bool can_skip(const onnx::NodeProto& node, const Watch& watch) {
  if (node.domain() == blocked_domain && node.op_type() == "ReorderOutput") {
    const bool keeps_axis = watch.axis == ChannelAxis::second && int_attribute(node, "channels_last", 0) == 0;
    return int_attribute(node, "channels", 1) % 16 == 0 && (watch.axis == ChannelAxis::none || keeps_axis);
  }
  return is(node, "Transpose") && watch.axis == ChannelAxis::none;
}

}  // namespace

void add_marks(Model& model, std::span<const Watch> watches) {
  auto& opset = *model.document().proto.add_opset_import();
  opset.set_domain(observer_domain);
  opset.set_version(1);
  Editor editor(model.document());
  std::string previous;
  for (std::int64_t index = 0; const Watch& watch : watches) {
    const std::string& tensor = watch.tensor;
    onnx::NodeProto& mark = editor.add_node(observer_op, {index == 0 ? tensor : previous, tensor},
                                            editor.unique_name(tensor + "_observed"));
    previous = mark.output(0);
    mark.set_domain(observer_domain);
    set_attribute(mark, observer_attribute, index++);
    set_attribute(mark, blocked_attribute, 0);
  }
}

void thread_marks(const std::filesystem::path& optimised, std::span<const Watch> watches) {
  Document document{.proto = read_proto(optimised)};
  Editor editor(document);
  std::set<std::string> threaded;
  std::set<std::string> renamed;
  for (int index = 0; index < editor.node_count(); ++index) {
    onnx::NodeProto& mark = editor.node(index);
    if (mark.domain() != observer_domain) continue;

    // Climb past the changes of layout that serve only this observer, and drop those that it can do without.
    const Watch& watch = watches[int_attribute(mark, observer_attribute, 0)];
    std::string through = mark.input(1);
    std::string seen = through;
    int branch = index;
    const auto serves_branch_only = [&] {
      return !editor.escapes(through) &&
             std::ranges::all_of(editor.consumers(through), [&](int reader) { return reader == branch; });
    };
    while (serves_branch_only() && editor.producer(through) >= 0) {
      onnx::NodeProto& parent = editor.node(editor.producer(through));
      if (parent.op_type() != "ReorderOutput" && !is(parent, "Transpose")) break;
      const bool needless = seen == through && can_skip(parent, watch);
      branch = editor.producer(through);
      through = parent.input(0);
      if (needless) {
        seen = through;
        if (!is(parent, "Transpose")) set_attribute(mark, blocked_attribute, 1);
        parent.Clear();
      }
    }
    mark.set_input(0, through);
    mark.set_input(1, seen);
    renamed.insert(mark.output(0));

    // Two observers that reach one tensor would each wait for the other, so the second stays on the side.
    if (editor.initializer(through) != nullptr || !threaded.insert(through).second) continue;
    for (const int reader : editor.consumers(through)) {
      if (reader != branch && reader != index)
        std::ranges::replace(*editor.node(reader).mutable_input(), through, mark.output(0));
    }
  }
  onnx::GraphProto& graph = *document.proto.mutable_graph();
  erase_where(graph.mutable_node(), [](const onnx::NodeProto& node) { return node.op_type().empty(); });
  erase_where(graph.mutable_value_info(), [&](const auto& value) { return renamed.contains(value.name()); });
  write_proto(document.proto, optimised);
}

void write_block_probe(const std::filesystem::path& path) {
  onnx::ModelProto proto;
  proto.set_ir_version(onnx::IR_VERSION_2020_5_8);
  proto.add_opset_import()->set_version(13);
  proto.add_opset_import()->set_domain(blocked_domain);
  proto.mutable_opset_import(1)->set_version(1);
  onnx::GraphProto& graph = *proto.mutable_graph();
  onnx::NodeProto& node = *graph.add_node();
  node.set_domain(blocked_domain);
  node.set_op_type("ReorderOutput");
  node.add_input("blocked");
  node.add_output("plain");
  set_attribute(node, "channels", probe_channels);
  for (const auto& [value, name] : {std::pair{graph.add_input(), "blocked"}, {graph.add_output(), "plain"}}) {
    value->set_name(name);
    value->mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
  }
  write_proto(proto, path);
}

}  // namespace bitgauge::graph
