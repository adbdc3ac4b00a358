#include "pipeline/product.h"

#include "runtime/chain.h"

namespace bitgauge::pipeline {

namespace {

std::vector<std::string> write_and_mark(ir::Model& model, const targets::Layout& layout,
                                        const recipe::Recipe& recipe) {
  if (recipe.size_was_chosen) targets::record_chosen_size(model);
  return write(model, layout, recipe.target);
}

}  // namespace

ir::Model carry_out(const ir::Model& prepared, const recipe::Recipe& recipe) {
  targets::Rescaled rescaled(prepared, recipe);
  write_and_mark(rescaled.model, lay_out(rescaled, recipe), recipe);
  return std::move(rescaled.model);
}

Product produce(const ir::Model& prepared, const recipe::Recipe& recipe, const Stage& stage,
                const Preview& preview) {
  targets::Rescaled rescaled(prepared, recipe);
  const targets::Layout layout = lay_out(rescaled, recipe);
  if (preview) preview(rescaled, layout);
  Product product{.listing = Listing(rescaled, layout, recipe), .is_float = layout.steps.empty()};
  product.warnings = write_and_mark(rescaled.model, layout, recipe);

  product.staged = stage(rescaled.model);

  const std::string name = "the INT8 model";
  if (targets::get(recipe.target).abilities().is_onnx_runtime) {
    product.faults = product.listing.correct(runtime::read_back(rescaled.model, name));
  } else {
    const runtime::Chain loads(product.staged, {.threads = 1}, name);
  }
  return product;
}

}  // namespace bitgauge::pipeline
