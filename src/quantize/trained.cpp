#include "quantize/trained.h"

#include "core/fail.h"
#include "engine/session.h"
#include "graph/prepare.h"
#include "graph/write_qdq.h"
#include "quantize/output_file.h"

namespace bitgauge::pipeline {

std::vector<std::string> convert_trained(const std::filesystem::path& traced,
                                         const std::filesystem::path& output, Target target) {
  graph::Model model = graph::Model::load(traced);
  OutputFile file(output, model.files(), model.needs_external_data());
  graph::prepare(model);
  const graph::Plan plan = graph::make_plan(model, {.target = target, .learned_weights_only = true}, {});
  std::vector<std::string> warnings = graph::write_qdq(model, plan).warnings;

  std::vector<FloatNode> layers = plan.float_nodes;
  std::erase_if(layers, [](const FloatNode& node) {
    return node.op_type != "Conv" && node.op_type != "Gemm" && node.op_type != "MatMul";
  });
  if (!layers.empty()) {
    warnings.push_back(fmt::format("{} layer(s) stay float, first {}: {}", layers.size(),
                                   quote(layers[0].name), layers[0].reason));
  }
  const engine::Session loads(file.stage(model), {.threads = 1}, "the exported model");
  file.commit();
  return warnings;
}

}  // namespace bitgauge::pipeline
