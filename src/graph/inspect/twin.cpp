#include "graph/inspect/twin.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/inspect/rename.h"
#include "graph/model_file.h"

namespace bitgauge::graph {
namespace {

/// Where each tensor is named as a node's output.
using Outputs = std::unordered_map<std::string, std::string*>;

/// Puts `side` before every name but those of the inputs, which both models share.
Outputs set_apart(onnx::GraphProto& graph, const std::string& side) {
  std::unordered_set<std::string> fed;
  for (const onnx::ValueInfoProto& input : graph.input()) fed.insert(input.name());
  for (const onnx::TensorProto& tensor : graph.initializer()) fed.erase(tensor.name());
  erase_where(graph.mutable_input(), [&](const auto& input) { return !fed.contains(input.name()); });
  graph.clear_value_info();

  Outputs outputs;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    node.set_name(side + node.name() + std::to_string(outputs.size()));
    for (std::string& output : *node.mutable_output()) outputs[output] = &output;
  }
  rename_tensors(graph, [&](const std::string& name) { return fed.contains(name) ? name : side + name; });
  return outputs;
}

void import_domain(onnx::ModelProto& model, const std::string& domain, std::int64_t version) {
  if (std::ranges::count(model.opset_import(), domain, &onnx::OperatorSetIdProto::domain) > 0) return;
  onnx::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
}

}  // namespace

void write_twin(const std::filesystem::path& exact, const std::filesystem::path& rounded,
                std::span<const std::string> tensors, const std::filesystem::path& twin) {
  onnx::ModelProto model = read_proto(exact);
  onnx::ModelProto other = read_proto(rounded);
  onnx::GraphProto& graph = *model.mutable_graph();
  const Outputs ours = set_apart(graph, "bitgauge exact ");
  const Outputs theirs = set_apart(*other.mutable_graph(), "bitgauge rounded ");

  for (std::int64_t index = 0; index < std::ssize(tensors); ++index) {
    const std::string& tensor = tensors[index];
    if (!ours.contains(tensor) || !theirs.contains(tensor)) continue;
    onnx::NodeProto& meeting = *graph.add_node();
    meeting.set_domain(meeting_domain);
    meeting.set_op_type(meeting_op);
    set_attribute(meeting, meeting_attribute, index);
    for (std::string* output : {ours.at(tensor), theirs.at(tensor)}) {
      meeting.add_output(*output);
      meeting.add_input(output->insert(0, "bitgauge arriving "));
    }
  }

  other.mutable_graph()->clear_input();
  graph.MergeFrom(other.graph());
  for (const auto& opset : other.opset_import()) import_domain(model, opset.domain(), opset.version());
  import_domain(model, meeting_domain, 1);
  write_proto(model, twin);
}

}  // namespace bitgauge::graph
