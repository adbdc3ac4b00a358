#include "passes/prepare.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/files.h"
#include "ir/standard.h"
#include "passes/passes.h"

namespace bitgauge::passes {
namespace {

/// The first IR version of `oldest_opset`. From 4 on, initializers need not be inputs.
constexpr int oldest_ir_version = 7;

template <class Work>
void refusing(const ir::Model& model, const Work& work) {
  const std::string name = name_of(model);
  const auto refuse = [&](const std::exception& error) {
    fail("{} cannot be quantized: {}", name, printable(error.what()));
  };
  try {
    work();
  } catch (const std::runtime_error& error) {
    refuse(error);
  } catch (const std::logic_error& error) {  // As libonnx throws for a name that it cannot find.
    refuse(error);
  }
}

void name_nodes(ir::Model& model) {
  for (const ir::Graph* graph : model.graphs()) {
    for (std::size_t index = 0; index < graph->nodes.size(); ++index) {
      ir::Node& node = *graph->nodes[index];
      if (node.name.empty()) node.name = model.unique_name(fmt::format("{}_{}", node.op_type, index));
    }
  }
}

}  // namespace

bool convert(ir::Model& model) {
  const int given = model.opset();
  refusing(model, [&] {
    model.header.ir_version = std::max<std::int64_t>(model.header.ir_version, oldest_ir_version);
    if (model.header.has_functions) inline_functions(model);
    model.tidy();
    raise_opset(model);
    model.tidy();
    infer_types(model);
    lower_opset(model);
  });
  return model.opset() != given;
}

void prepare(ir::Model& model) {
  convert(model);
  refusing(model, [&] {
    for (const auto pass : {name_nodes, fold_constants, widen_half, reopen_trained, lift_qdq, fold_constants,
                            drop_copies, fold_affine, share_weights}) {
      pass(model);
      model.tidy();
    }
    infer_types(model);
  });
}

}  // namespace bitgauge::passes
