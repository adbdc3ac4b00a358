#include <gmock/gmock.h>

#include "core/scratch_folder.h"
#include "ir/pattern.h"
#include "support/errors.h"
#include "support/models.h"

namespace bitgauge::ir {
namespace {

using namespace test;
using testing::ElementsAre;

/// The nodes are out of order, one is not needed, and three graphs use the name `y`.
Model branching() {
  return model_of(R"(g (float[2] x) => (float[2] y) <float zero = {0}, float[2] w = {2, 3}> {
      [choice] y = If(k) <then_branch = a () => (float[2] y) { [inner] y = Mul(n, w) },
                          else_branch = b () => (float[2] y) { y = Abs(x) }>
      unread = Sin(x)  k = Greater(s, zero)  s = ReduceSum<keepdims = 0>(x)  [outer] n = Neg(x) })");
}

TEST(Model, SortsNodesByWhatTheirBranchesReadAndDropsTheUnread) {
  const Model model = branching();
  EXPECT_LT(node_named(model, "outer").position, node_named(model, "inner").position);
  EXPECT_THAT(operators_of(model), testing::Not(testing::Contains("Sin")));
  EXPECT_THAT(outputs_of(model, {{{2}, {1, 2}}, {{2}, {-1, -2}}}), ElementsAre(-2, -6, 1, 2));
}

TEST(Model, AValueKnowsItsReadersInNestedGraphs) {
  const Model model = branching();
  const Value& negated = *model.find("n");
  EXPECT_THAT(negated.uses, ElementsAre(Use{&node_named(model, "inner"), 0}));
  EXPECT_EQ(negated.sole_reader(), nullptr);
  EXPECT_EQ(model.find("y")->producer, &node_named(model, "choice"));
}

TEST(Model, ACopyIsEditedAlone) {
  const Model model = branching();
  Model copy = model;
  copy.become(node_named(copy, "inner"), "Identity", {copy.find("x")});
  copy.tidy();
  EXPECT_THAT(outputs_of(copy, {{{2}, {1, 2}}}), ElementsAre(1, 2));
  EXPECT_THAT(outputs_of(model, {{{2}, {1, 2}}}), ElementsAre(-2, -6));
}

TEST(Model, IsReadAsItWasSaved) {
  const ScratchFolder folder;
  for (const bool external_data : {false, true}) {
    const std::filesystem::path path = folder.path() / fmt::format("{}.onnx", external_data);
    save(branching(), path, external_data);
    EXPECT_THAT(outputs_of(load(path), {{{2}, {1, 2}}}), ElementsAre(-2, -6));
  }
}

TEST(Model, ACycleThroughABranchIsRefused) {
  const auto read = [] {
    model_of(R"(g (bool k) => (float y) { n = Neg(y)
        y = If(k) <then_branch = a () => (float p) { p = Abs(n) }, else_branch = b () => (float q) { q = Abs(n) }> })");
  };
  EXPECT_THAT(read, throws("depends on itself"));
}

TEST(Pattern, MatchesOperandsInEitherOrderAndHoldsACaptureFixed) {
  using namespace pattern;
  const Model model = model_of(R"(g (float x, float z) => (float same, float other) {
      s = Sigmoid(x)  same = Mul(s, x)  other = Mul(z, s) })");
  Value* x = nullptr;
  const Pattern silu = op({"Mul"}, {any(x), op({"Sigmoid"}, {any(x)})});
  EXPECT_FALSE(matches(model.find("other"), silu));
  EXPECT_EQ(x, nullptr);
  EXPECT_TRUE(matches(model.find("same"), silu));
  EXPECT_EQ(x, model.find("x"));
}

}  // namespace
}  // namespace bitgauge::ir
