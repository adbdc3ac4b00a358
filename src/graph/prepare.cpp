#include "graph/prepare.h"

#include <onnx/defs/schema.h>
#include <onnx/inliner/inliner.h>
#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "core/fail.h"
#include "graph/check.h"
#include "graph/rewrites.h"

namespace bitgauge::graph {
namespace {

/// The first with per-channel Q/DQ.
constexpr int oldest_opset = 13;
/// The first IR version of that operator set. From 4 on, initializers need not be inputs.
constexpr int oldest_ir_version = 7;

void unlist_initializers(onnx::GraphProto& graph) {
  std::set<std::string_view> initialized;
  for (const onnx::TensorProto& tensor : graph.initializer()) initialized.insert(tensor.name());
  erase_where(graph.mutable_input(), [&](const auto& input) { return initialized.contains(input.name()); });
}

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
void inline_functions(onnx::ModelProto& model) {
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*> functions;
  for (const auto& each : model.functions()) functions[{each.domain(), each.name(), each.overload()}] = &each;
  const auto complete = [&](onnx::NodeProto& call) {
    const auto found = functions.find({call.domain(), call.op_type(), call.overload()});
    if (found == functions.end()) return;
    for (const onnx::AttributeProto& preset : found->second->attribute_proto()) {
      if (find_attribute(call, preset.name()) == nullptr && !preset.has_g() && preset.graphs().empty())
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

void upgrade(onnx::ModelProto& model) {
  const int opset = opset_of(model);
  if (opset >= oldest_opset) return;
  check_sources(model.graph());
  try {
    model = onnx::version_conversion::ConvertVersion(model, oldest_opset);
  } catch (const std::exception& error) {
    fail("it cannot be converted from operator set {} to {} ({}); export it with a newer one", opset,
         oldest_opset, error.what());
  }
  if (opset >= 11) return;
  // Version 11 changed how Resize places its samples by default, and the converter does not make up for it.
  for_each_graph(*model.mutable_graph(), [](onnx::GraphProto& graph) {
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      if (!is(node, "Resize")) continue;
      set_attribute(node, "coordinate_transformation_mode", "asymmetric");
      set_attribute(node, "nearest_mode", "floor");
    }
  });
}

void name_nodes(Editor& editor) {
  for (int index = 0; index < editor.node_count(); ++index) {
    onnx::NodeProto& node = editor.node(index);
    if (node.name().empty()) node.set_name(editor.unique_name(fmt::format("{}_{}", node.op_type(), index)));
  }
}

/// Exporters leave Identity and Dropout between layers, where they would hide a Relu from its Conv.
void drop_copies(Editor& editor) {
  for (int index = 0; index < editor.node_count(); ++index) {
    const onnx::NodeProto& node = editor.node(index);
    const bool inert_dropout =
        is(node, "Dropout") && (input_of(node, 2).empty() || editor.scalar(node.input(2)) == 0.0F) &&
        (node.output_size() == 1 ||
         (editor.consumers(node.output(1)).empty() && !editor.escapes(node.output(1))));
    if (!is(node, "Identity") && !inert_dropout) continue;
    const std::string input = node.input(0);
    if (editor.producer(input) < 0 || editor.sole_consumer(input) != index) continue;

    auto& learned = editor.document().learned_activations;
    if (const auto before = learned.find(input); before != learned.end()) {
      // Two roundings in a row stay two, unless they are the same.
      if (learned.try_emplace(node.output(0), before->second).first->second != before->second) continue;
    }
    editor.absorb(input, index);
  }
}

}  // namespace

void prepare(Model& model) {
  Document& document = model.document();
  onnx::ModelProto& proto = document.proto;
  const auto refuse = [&](const std::exception& error) {
    fail("{} cannot be quantized: {}", quote(model.files().front().string()), printable(error.what()));
  };
  try {
    proto.set_ir_version(std::max<std::int64_t>(proto.ir_version(), oldest_ir_version));
    unlist_initializers(*proto.mutable_graph());
    if (!proto.functions().empty()) {
      inline_functions(proto);
      check(document);
    }
    tidy(document);
    upgrade(proto);
    for (const auto rewrite :
         {name_nodes, fold_constants, widen_half, lift_qdq, fold_constants, drop_copies, fold_affine}) {
      Editor editor(document);
      rewrite(editor);
      tidy(document);
    }
    onnx::shape_inference::InferShapes(proto);
  } catch (const std::runtime_error& error) {
    refuse(error);
  } catch (const std::logic_error& error) {  // As libonnx throws for a name that it cannot find.
    refuse(error);
  }
}

}  // namespace bitgauge::graph
