#include "graph/marks.h"

#include <algorithm>
#include <set>

#include "graph/editor.h"
#include "graph/model_file.h"

namespace bitgauge::graph {
namespace {

/// Whether `node` only rearranges its input. The blocked layout pads the channels to a multiple of 8 or 16.
bool keeps_values(const onnx::NodeProto& node) {
  if (node.domain() == "com.microsoft.nchwc" && node.op_type() == "ReorderOutput") {
    return int_attribute(node, "channels", 1) % 16 == 0;
  }
  return is(node, "Transpose");
}

}  // namespace

void add_marks(Model& model, std::span<const std::string> tensors) {
  auto& opset = *model.document().proto.add_opset_import();
  opset.set_domain(observer_domain);
  opset.set_version(1);
  Editor editor(model.document());
  for (std::int64_t index = 0; const std::string& tensor : tensors) {
    onnx::NodeProto& mark =
        editor.add_node(observer_op, {tensor, tensor}, editor.unique_name(tensor + "_observed"));
    mark.set_domain(observer_domain);
    set_attribute(mark, observer_attribute, index++);
  }
}

void thread_marks(const std::filesystem::path& optimised) {
  Document document{.proto = read_proto(optimised)};
  Editor editor(document);
  std::set<std::string> threaded;
  std::set<std::string> renamed;
  for (int index = 0; index < editor.node_count(); ++index) {
    onnx::NodeProto& mark = editor.node(index);
    if (mark.domain() != observer_domain) continue;

    // Climb past the changes of layout that serve only this observer, and drop those that counting does not
    // need.
    std::string through = mark.input(0);
    std::string seen = through;
    int branch = index;
    const auto serves_branch_only = [&] {
      return !editor.escapes(through) &&
             std::ranges::all_of(editor.consumers(through), [&](int reader) { return reader == branch; });
    };
    while (serves_branch_only() && editor.producer(through) >= 0) {
      onnx::NodeProto& parent = editor.node(editor.producer(through));
      if (parent.op_type() != "ReorderOutput" && !is(parent, "Transpose")) break;
      const bool needless = seen == through && keeps_values(parent);
      branch = editor.producer(through);
      through = parent.input(0);
      if (needless) {
        seen = through;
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

}  // namespace bitgauge::graph
