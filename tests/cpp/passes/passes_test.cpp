// What each pass makes of a graph of a few nodes.
#include "passes/passes.h"

#include <gmock/gmock.h>

#include "passes/prepare.h"
#include "passes/rescale.h"
#include "support/models.h"

namespace bitgauge::passes {
namespace {

using namespace test;
using testing::ElementsAre;

ir::Model prepared(const std::string& graph, int opset = 17) {
  ir::Model model = model_of(graph, opset);
  prepare(model);
  return model;
}

std::vector<float> operand(const ir::Model& model, const std::string& node, int input) {
  return node_named(model, node).float32(input)->floats().values;
}

TEST(FoldConstants, AWeightThatIsWorkedOutBecomesAConstant) {
  const ir::Model model = prepared(R"(g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {1, 2, 3, 4}> {
      two = Constant<value_float = 2.0>()  t = Transpose(w)  m = Mul(t, two)  [layer] y = MatMul(x, m) })");
  EXPECT_THAT(operators_of(model), ElementsAre("MatMul"));
  EXPECT_THAT(operand(model, "layer", 1), ElementsAre(2, 6, 4, 8));
}

TEST(FoldAffine, ALayerTakesInAScaleAndAShift) {
  const ir::Model model = prepared(R"(g (float[n,1,2,2] x) => (float[n,2,2,2] y)
      <float[2,1,1,1] w = {1, 2}, float[2,1,1] s = {3, 5}, float b = {7}> {
      [layer] c = Conv(x, w)  i = Identity(c)  m = Mul(s, i)  y = Sub(m, b) })");
  EXPECT_THAT(operators_of(model), ElementsAre("Conv"));
  EXPECT_THAT(operand(model, "layer", 1), ElementsAre(3, 10));
  EXPECT_THAT(operand(model, "layer", 2), ElementsAre(-7, -7));
}

TEST(FoldAffine, AnOutputThatABranchReadsTooIsKept) {
  const ir::Model model = prepared(R"(g (float[n,1,2,2] x, bool k) => (float[n,1,2,2] y)
      <float[1,1,1,1] w = {2}, float s = {3}> {
      [layer] c = Conv(x, w)  m = Mul(c, s)
      y = If(k) <then_branch = a () => (float[n,1,2,2] p) { p = Neg(c) },
                 else_branch = b () => (float[n,1,2,2] q) { q = Neg(m) }> })");
  EXPECT_THAT(operand(model, "layer", 1), ElementsAre(2));
}

TEST(ShareWeights, BranchesShareEqualWeightsAndNoOthers) {
  const auto shared = [](const std::string& second) {
    const ir::Model model = prepared(R"(g (float[n,2] x, bool k) => (float[n,1] y) { y = If(k) <
        then_branch = a () => (float[n,1] p) <float[2,1] w = {1, 2}> { [one] p = MatMul(x, w) },
        else_branch = b () => (float[n,1] q) <float[2,1] w = {)" +
                                     second + "}> { [two] q = MatMul(x, w) }> }");
    return node_named(model, "one").input(1) == node_named(model, "two").input(1);
  };
  EXPECT_TRUE(shared("1, 2"));
  EXPECT_FALSE(shared("1, 3"));
}

TEST(WidenHalf, LayersComputeInFloat32BetweenCasts) {
  const ir::Model model = prepared(R"(g (float16[n,1] x) => (float16[n,1] y) <float16[1,1] w = {16384}> {
      [layer] y = MatMul(x, w) })");
  EXPECT_THAT(operators_of(model), ElementsAre("Cast", "MatMul", "Cast"));
  EXPECT_THAT(operand(model, "layer", 1), ElementsAre(2));  // The text gives its bits.
}

TEST(LiftQdq, RemembersEightBitParametersAndLeavesOtherFormats) {
  const auto with = [](const std::string& type) {
    return prepared("g (float[n] x) => (float[n] y) <float s = {0.5}, " + type + R"( z = {3}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  [reader] y = Neg(d) })",
                    21);
  };
  const ir::Model eight = with("int8");
  EXPECT_EQ(node_named(eight, "reader").input(0)->learned_activation,
            (formats::ActivationParameters{.scale = 0.5, .zero_point = 131}));
  for (const char* type : {"int4", "uint16", "float8e4m3fn"})
    EXPECT_THAT(operators_of(with(type)), ElementsAre("QuantizeLinear", "DequantizeLinear", "Neg")) << type;
}

TEST(RaiseOpset, AttributesBecomeInputs) {
  ir::Model model = model_of(R"(g (float[2,3] x) => (float[2] y) {
      a, b = Split<axis = 1, split = [1, 2]>(x)  s = Squeeze<axes = [1]>(a)  u = Unsqueeze<axes = [0]>(b)
      p = Softmax<axis = -1>(u)  m = Mul(p, u)  r = ReduceSum<axes = [0, 2], keepdims = 0>(m)  y = Add(r, s) })",
                             11);
  const std::vector inputs{normal({2, 3}, 0)};
  const std::vector<float> expected = outputs_of(model, inputs);
  raise_opset(model);
  EXPECT_EQ(model.opset(), 13);
  EXPECT_LT(relative_error(expected, outputs_of(model, inputs)), 1e-6);
}

TEST(LowerOpset, StopsAtTheFirstSetThatHasEveryOperator) {
  EXPECT_EQ(prepared("g (float[n] x) => (float[n] y) { y = Relu(x) }", 24).opset(), 21);
  EXPECT_EQ(prepared("g (float[2] x) => (float[2] y) { y = RMSNormalization(x, x) }", 24).opset(), 23);
  EXPECT_EQ(prepared("g (bfloat16[n] x) => (bfloat16[n] y) { y = Sin(x) }", 22).opset(), 22);
}

TEST(Rescale, ABoundHoldsInTheNewUnitsOfEachChannel) {
  ir::Model model = prepared(R"(g (float[1,1,1,1] x) => (float[1,1,1,1] y)
      <float[2,1,1,1] w = {1, 2}, float[1,2,1,1] v = {1, 10}, float zero = {0}, float six = {6}> {
      [first] a = Conv(x, w)  c = Clip(a, zero, six)  [second] y = Conv(c, v) })");
  const auto any = [](const ir::Node&) { return true; };
  const std::vector readers{layer_of(node_named(model, "second"), any).value_or(ir::Layer{})};
  divide_input(model, readers, {0.25, 4}, any);
  model.tidy();
  EXPECT_THAT(operand(model, "first", 1), ElementsAre(4, 0.5));
  EXPECT_THAT(outputs_of(model, {{{1, 1, 1, 1}, {1}}, {{1, 1, 1, 1}, {100}}}), ElementsAre(21, 66));
}

}  // namespace
}  // namespace bitgauge::passes
