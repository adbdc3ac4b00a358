#include "pipeline/trained.h"

#include "core/fail.h"
#include "ir/files.h"
#include "passes/prepare.h"
#include "pipeline/output_file.h"
#include "pipeline/product.h"
#include "plan/plan.h"

namespace bitgauge::pipeline {

std::vector<std::string> convert_trained(const std::filesystem::path& traced,
                                         const std::filesystem::path& output, Target target) {
  ir::Model model = ir::load(traced);
  OutputFile file(output, model.header.files, needs_external_data(model));
  passes::prepare(model);
  Product product =
      produce(model, plan::make_recipe({model, {}, {}}, {.target = target, .learned_weights_only = true}),
              [&](const ir::Model& result) { return std::vector{file.stage(result)}; });

  std::vector<FloatNode> layers = product.listing.float_nodes();
  std::erase_if(layers, [](const FloatNode& node) {
    return node.op_type != "Conv" && node.op_type != "Gemm" && node.op_type != "MatMul";
  });
  if (!layers.empty()) {
    product.warnings.push_back(fmt::format("{} layer(s) stay float, first {}: {}", layers.size(),
                                           quote(layers[0].name), layers[0].reason));
  }
  file.commit();
  return std::move(product.warnings);
}

}  // namespace bitgauge::pipeline
