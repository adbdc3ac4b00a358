#include "passes/fusion/fuse.h"

#include "ir/standard.h"
#include "passes/fusion/steps.h"

namespace bitgauge::passes {
namespace {

using namespace fusion;

/// Takes the step at each node of each graph, and returns how often it applied.
std::int64_t sweep(ir::Model& model, bool (*step)(Editor&, ir::Node&)) {
  std::int64_t count = 0;
  for (ir::Graph* graph : model.graphs()) {
    Editor editor(model, *graph);
    for (ir::Node* node : std::vector(graph->nodes)) {
      const ir::Value* output = node->output();
      if (output != nullptr && (output->is_output || !output->uses.empty()) && step(editor, *node)) ++count;
    }
  }
  model.tidy();
  infer_types(model);
  return count;
}

void clean(ir::Model& model) {
  sweep(model, simplify);
  merge_duplicates(model);
  model.tidy();
}

}  // namespace

Fusions fuse_decoder(ir::Model& model) {
  Fusions fusions;
  // A mask of unknown shape hides the shapes of all later layers, until its own attention is fused.
  for (std::int64_t before = -1; before != fusions.attentions;) {
    before = fusions.attentions;
    clean(model);
    fusions.normalisations += sweep(model, fuse_normalisation);
    fusions.rotary_embeddings += sweep(model, fuse_rotary);
    fusions.attentions += sweep(model, fuse_attention);
  }
  sweep(model, fuse_gelu);
  sweep(model, fuse_residual);
  clean(model);
  return fusions;
}

Fusions fuse_encoder(ir::Model& model) {
  Fusions fusions;
  for (std::int64_t before = -1; before != fusions.attentions;) {
    before = fusions.attentions;
    clean(model);
    fusions.normalisations += sweep(model, fuse_normalisation);
    fusions.attentions += sweep(model, fuse_encoder_attention);
  }
  sweep(model, fuse_gelu);
  return fusions;
}

}  // namespace bitgauge::passes
