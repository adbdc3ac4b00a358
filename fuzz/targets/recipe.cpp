// A recipe: read, written again, and carried out on a small model.
#include "ir/files.h"
#include "passes/prepare.h"
#include "recipe/json.h"
#include "target.h"
#include "targets/apply.h"

namespace bitgauge::fuzz {
namespace {

ir::Model prepared_model() {
  ir::Model model = ir::parse(R"(<ir_version: 8, opset_import: ["": 17]>
      g (float[n,2,4,4] x, bool flag, int64[n] word) => (float[n,2] y)
      <float[2,2,1,1] w = {1, -2, 3, 0.5}, float[2] b = {1, -1}, float[2,2] m = {1, 2, 3, -4},
       float zero = {0}, float six = {6}> {
        [first] a = Conv(x, w, b)
        [clip] c = Clip(a, zero, six)
        [second] d = Conv(c, w)
        [sum] s = Add(d, c)
        [pool] p = GlobalAveragePool(s)
        [flatten] f = Flatten(p)
        [choice] y = If(flag) <
          then_branch = t () => (float[n,2] u) { [product] k = MatMul(f, m)  [bias] u = Add(k, b) },
          else_branch = e () => (float[n,2] v) { [lookup] r = Gather(m, word)  [gemm] v = Gemm(r, m, b) }>
      })");
  passes::prepare(model);
  return model;
}

}  // namespace

void run(std::string_view bytes) {
  const recipe::Recipe recipe = recipe::from_json(bytes, "the file");
  require(recipe::from_json(to_json(recipe), "its copy") == recipe, "what is written reads the same");

  static const ir::Model model = prepared_model();
  targets::Rescaled rescaled(model, recipe);
  targets::write(rescaled.model, lay_out(rescaled, recipe), recipe.target);
  const std::filesystem::path output = scratch() / "out.onnx";
  std::filesystem::remove(output);
  save(rescaled.model, output, false);
  try {
    ir::load(output);
  } catch (const Error& error) {
    require(false, std::string("the model that is written is valid, but: ") + error.what());
  }
}

}  // namespace bitgauge::fuzz
