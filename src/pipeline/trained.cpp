#include "pipeline/trained.h"

#include <algorithm>

#include "blocks/units.h"
#include "core/fail.h"
#include "ir/files.h"
#include "passes/passes.h"
#include "passes/prepare.h"
#include "pipeline/fusion.h"
#include "pipeline/output_file.h"
#include "pipeline/product.h"
#include "plan/plan.h"

namespace bitgauge::pipeline {
namespace {

/// Gives blocks to each weight that lies on one of the grids, and warns of the grids that found none.
recipe::Recipe with_grids(const ir::Model& model, recipe::Recipe recipe, const Training& training,
                          std::vector<std::string>& warnings) {
  recipe::Recipe candidates{.target = recipe.target};
  for (const recipe::Entry& entry : recipe.layers) {
    if (entry.rung == recipe::Rung::floating)
      candidates.layers.emplace_back(entry.name, entry.op_type, recipe::Rung::weights);
  }
  std::vector<blocks::Unit> units = blocks::find_units(model, candidates);
  std::vector<bool> is_used(training.grids.size());
  for (blocks::Unit& unit : units) {
    unit.constant().blob->read([&](std::string_view weight) {
      for (std::size_t index = 0; index < training.grids.size(); ++index) {
        auto stored = store_on_grid(weight, unit.layout, training.grids[index]);
        if (!stored) continue;
        is_used[index] = true;
        unit.blocks = {stored->format, stored->format,
                       std::make_shared<const ir::Blob>(std::move(stored->bytes)),
                       training.multiplies_floats};
      }
    });
  }
  std::erase_if(units, [](const blocks::Unit& unit) { return !unit.blocks.is_rounded(); });
  if (const auto unused = std::ranges::count(is_used, false); unused > 0) {
    warnings.push_back(
        fmt::format("{} rounded weight(s) are not stored in blocks: that takes a layer that the example "
                    "reaches, with groups of a multiple of {}",
                    unused, targets::get(recipe.target).abilities().block_lengths.front()));
  }
  return with_blocks(std::move(recipe), units, "it was trained so");
}

}  // namespace

std::vector<std::string> convert_trained(const std::filesystem::path& traced,
                                         const std::filesystem::path& output, Target target,
                                         const Training& training) {
  const targets::Abilities& abilities = targets::get(target).abilities();
  for (const formats::TrainedGrid& grid : training.grids) {
    const auto can_run = [&](const targets::Abilities& each) { return each.has_blocks(grid.bits); };
    if (can_run(abilities)) continue;
    fail<ValueError>("target {} cannot run weights in blocks of {} bits; choose {}", word_for(target),
                     grid.bits, targets::names_of_those(can_run));
  }
  published::Source source(traced, {});
  ir::Model model = source.load();
  OutputFile file(output, model.header.files, needs_external_data(model));
  passes::prepare(model);
  model.header.metadata[passes::trained_key] = "true";
  std::vector<std::string> warnings;
  if (training.is_decoder && abilities.has_onnx_runtime_kernels()) fuse_checked(model, source, 0, warnings);
  recipe::Recipe recipe =
      plan::make_recipe({model, {}, {}}, {.target = target, .learned_weights_only = true});
  if (!training.grids.empty()) recipe = with_grids(model, std::move(recipe), training, warnings);
  Product product =
      produce(model, recipe, [&](const ir::Model& result) { return std::vector{file.stage(result)}; });
  product.warnings.insert(product.warnings.end(), warnings.begin(), warnings.end());

  std::vector<FloatNode> layers = product.listing.float_nodes();
  std::erase_if(layers, [](const FloatNode& node) {
    return node.op_type != "Conv" && node.op_type != "Gemm" && node.op_type != "MatMul";
  });
  // Beside blocks, attention and whatever else was not trained are meant to be float.
  if (!layers.empty() && training.grids.empty()) {
    product.warnings.push_back(fmt::format("{} layer(s) stay float, first {}: {}", layers.size(),
                                           quote(layers[0].name), layers[0].reason));
  }
  file.commit();
  return std::move(product.warnings);
}

}  // namespace bitgauge::pipeline
