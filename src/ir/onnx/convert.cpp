#include <onnx/defs/schema.h>
#include <onnx/inliner/inliner.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "ir/onnx/check.h"
#include "ir/onnx/translate.h"
#include "ir/standard.h"

namespace bitgauge::ir {
namespace {

using namespace wire;

/// While the converter runs, operators that it does not know wait in this domain, where it leaves them alone.
constexpr const char* waiting_domain = "bitgauge.waiting";

/// The inliner converts a function of another operator set, and fails unless every type is declared. There is
/// nothing to convert where no operator of it has changed in between.
void adopt_opset(onnx::FunctionProto& function, onnx::GraphProto& body, int opset) {
  for (onnx::OperatorSetIdProto& own : *function.mutable_opset_import()) {
    if (!own.domain().empty()) continue;
    bool same = true;
    for_each_graph(body, [&](const onnx::GraphProto& graph) {
      for (const onnx::NodeProto& node : graph.node()) {
        same &= !is_standard(node) ||
                onnx::OpSchemaRegistry::Schema(node.op_type(), opset) ==
                    onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(own.version()));
      }
    });
    if (same && opset > 0) own.set_version(opset);
  }
}

/// ONNX's inliner forgets the default values of a function's attributes, so each call is given them first.
void inline_calls(onnx::ModelProto& model) {
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*> functions;
  for (const auto& each : model.functions()) functions[{each.domain(), each.name(), each.overload()}] = &each;
  const auto complete = [&](onnx::NodeProto& call) {
    const auto found = functions.find({call.domain(), call.op_type(), call.overload()});
    if (found == functions.end()) return;
    for (const onnx::AttributeProto& preset : found->second->attribute_proto()) {
      if (std::ranges::count(call.attribute(), preset.name(), &onnx::AttributeProto::name) == 0 &&
          !preset.has_g() && preset.graphs().empty())
        *call.add_attribute() = preset;
    }
  };
  const auto in_graph = [&](onnx::GraphProto& graph) {
    std::ranges::for_each(*graph.mutable_node(), complete);
  };
  for_each_graph(*model.mutable_graph(), in_graph);
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    onnx::GraphProto body;
    body.mutable_node()->Swap(function.mutable_node());
    for_each_graph(body, in_graph);
    adopt_opset(function, body, opset_of(model));
    body.mutable_node()->Swap(function.mutable_node());
  }
  onnx::inliner::InlineLocalFunctions(model, true);
}

}  // namespace

void inline_functions(Model& model) {
  Document document = to_document(model);
  inline_calls(document.proto);
  check(document);
  model = to_model(std::move(document));
}

void convert_opset(Model& model, int opset) {
  // The converter gives these new outputs, which it cannot hand to a reader in a nested graph.
  for (const Node* node : model.nodes()) {
    const auto is_nested = [&](const Use& use) { return use.node->graph != node->graph; };
    if (!node->is_any({"LogSoftmax", "Scatter", "Softmax", "Upsample"}) || node->output() == nullptr ||
        std::ranges::none_of(node->output()->uses, is_nested))
      continue;
    Value& output = *node->output();
    model.add_node(*node->graph, "Identity", {&model.detach(output, output.name + "_outer")}, output);
  }
  model.tidy();
  // ONNX Runtime has a few operators of its own in the standard domain, such as an early LayerNormalization.
  for (Node* node : model.nodes()) {
    if (node->domain.empty() && onnx::OpSchemaRegistry::Schema(node->op_type, model.opset()) == nullptr)
      node->domain = waiting_domain;
  }
  model.header.opsets[waiting_domain] = 1;
  Document document = to_document(model);
  // The converter infers shapes, and follows those declared for outputs even where they are wrong.
  for_each_graph(*document.proto.mutable_graph(), [](onnx::GraphProto& graph) {
    for (onnx::ValueInfoProto& output : *graph.mutable_output()) {
      if (output.type().has_tensor_type()) output.mutable_type()->mutable_tensor_type()->clear_shape();
    }
  });
  document.proto = onnx::version_conversion::ConvertVersion(document.proto, opset);

  Model converted = to_model(std::move(document));
  converted.header = model.header;
  converted.header.opsets.erase(waiting_domain);
  converted.header.opsets[""] = opset;
  for (Node* node : converted.nodes()) {
    if (node->domain == waiting_domain) node->domain.clear();
  }
  std::map<std::string, std::string> declared;
  for (const auto ports : {&Graph::inputs, &Graph::outputs}) {
    for (const Graph* graph : model.graphs()) {
      for (const Graph::Port& port : graph->*ports) declared[port.value->name] = port.declared;
    }
    for (Graph* graph : converted.graphs()) {
      for (Graph::Port& port : graph->*ports) port.declared = declared.at(port.value->name);
    }
  }
  model = std::move(converted);
}

}  // namespace bitgauge::ir
