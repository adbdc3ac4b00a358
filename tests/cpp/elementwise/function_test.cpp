// The public interface: building, text, derivatives, and running on any layout.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <thread>

#include "core/half.h"
#include "core/thread_executor.h"
#include "elementwise/cpu/launch.h"
#include "elementwise/support.h"
#include "support/errors.h"

namespace bitgauge::elementwise {
namespace {

using Running = NeedsLlvm;
using test::throws;

Function product() {
  return function_of([](Value x, Value y) { return x * y + 1.0; });
}

double evaluate(const Function& function, const std::vector<Argument>& arguments) {
  double result = 0;
  function.run(arguments, {{&result, DType::float64, {}}});
  return result;
}

TEST(Text, ShowsTheSimplifiedProgramAndReadsBack) {
  const Function function = function_of([](Value x, Value y) { return -(-x) * 1.0 * y + y * x / 4.0; });
  const std::string expected =
      "elementwise 1\nfunction f x y\n%0 = argument x\n%1 = argument y\n%2 = multiply %0 %1\n%3 = constant "
      "0.25\n"
      "%4 = multiply %2 %3\n%5 = add %2 %4\nreturn %5\n";
  EXPECT_EQ(function.ir(), expected);
  EXPECT_EQ(Function::parse(expected).ir(), expected);
}

TEST(Text, DamageIsReadOrRefused) {
  const std::string text =
      function_of([](Value x, Value y) { return x.builder().apply(Op::modulo, {x, y}) + INFINITY; })
          .gradient({0, 1}, {0})
          .ir();
  int refused = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    for (const std::string& damaged :
         {text.substr(0, at), std::string(text).erase(at, 1), std::string(text).insert(at, "9"),
          std::string(text).insert(at, "\n")}) {
      try {
        EXPECT_EQ(Function::parse(damaged).argument_count(), 3) << damaged;
      } catch (const ValueError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 3 * text.size());
  EXPECT_THAT([] { Function::parse("elementwise 2\n"); }, throws<ValueError>("line 1", "newer"));
}

TEST(Building, MisuseIsRefused) {
  Builder builder("f", {"x"});
  Builder other("g", {"x"});
  const Value x = builder.argument(0);
  EXPECT_THAT([&] { builder.argument(1); }, throws<ValueError>("no argument 1"));
  EXPECT_THAT([&] { builder.apply(Op::add, {x}); }, throws<ValueError>("add takes 2"));
  EXPECT_THAT([&] { x + other.argument(0); }, throws<ValueError>("another Builder"));
  EXPECT_THAT([&] { builder.finish({}); }, throws<ValueError>("at least one result"));
  EXPECT_THAT([&] { builder.finish(std::vector(63, x)); }, throws<ValueError>("63 arguments and results"));
  EXPECT_THAT([] { Builder("a\nb", {}); }, throws<ValueError>("one printable word"));
  EXPECT_THAT([] { product().gradient({2}, {0}); }, throws<ValueError>("no argument 2"));
  EXPECT_THAT([] { product().source(Device::Kind::cuda, {}); }, throws<ValueError>("0 operands"));
}

TEST(Checking, BadTensorsAreRefusedBeforeAnythingIsWritten) {
  std::array<float, 6> memory{};
  const MutableTensorView good(memory.data(), DType::float32, {2, 3});
  const auto run = [](const TensorView& x, const MutableTensorView& result) {
    return [=] { product().run({x, 1.0}, {result}); };
  };
  const TensorView on_gpu(nullptr, DType::float32, {2, 3}, {3, 1}, {Device::Kind::cuda, 1});
  EXPECT_THAT(run(on_gpu, good), throws<TypeError>("f: the tensor is on cuda:1"));
  EXPECT_THAT([&] { product().run({good, on_gpu}, {good}); },
              throws<TypeError>("f: argument \"y\"", "cuda:1"));
  EXPECT_THAT(run(good, {nullptr, DType::float32, {2, 3}, {3, 1}, on_gpu.device}),
              throws<TypeError>("f: result 0", "cuda:1"));
  EXPECT_THAT(run(good, {memory.data(), DType::float32, {3, 2}}), throws<ValueError>("result 0", "[3, 2]"));
  EXPECT_THAT(run(good, {memory.data(), DType::float32, {2, 3}, {0, 1}}), throws<ValueError>("share memory"));
  EXPECT_THAT(run(good, {memory.data(), DType::int32, {2, 3}}), throws<TypeError>("int32"));
  EXPECT_THAT(memory, testing::Each(0));
}

TEST_F(Running, DifferentiatesTwice) {
  const Function first = function_of([](Value x, Value y) { return x * x * x * x * y; }).gradient({0}, {0});
  EXPECT_EQ(evaluate(first, {3.0, 2.0, 1.0}), 4 * 27 * 2);
  EXPECT_EQ(evaluate(first.gradient({0}, {0}), {3.0, 2.0, 1.0, 1.0}), 12 * 9 * 2);
}

TEST_F(Running, CallsMathsFunctionsInALongProgram) {
  double expected = 0.3;
  const Function function = function_of([&](Value x, Value y) {
    for (int k = 0; k < 30; ++k) {
      x = x.builder().apply(Op::cos, {x}) + x.builder().apply(Op::power, {y, x});
      expected = std::cos(expected) + std::pow(0.5, expected);
    }
    return x;
  });
  EXPECT_NEAR(evaluate(function, {0.3, 0.5}), expected, 1e-9);
}

TEST_F(Running, WorksInPlaceAtEveryLength) {
  const Function function = product();
  for (std::int64_t length = 0; length < 100; ++length) {
    std::vector<float> values(length, 3);
    const MutableTensorView view(values.data(), DType::float32, {length});
    function.run({view, 2.0}, {view});
    EXPECT_THAT(values, testing::Each(7));
  }
  EXPECT_LE(Internals::kernel_count(function), 2);
}

TEST_F(Running, ConvertsFloat16WithoutTheInstruction) {
  Target target = host_target();
  target.converts_float16 = false;
  const Program program = from_text(product().ir());
  KernelCache kernels(program, target);
  std::vector values(70, Float16(1.5F));
  const MutableTensorView view(values.data(), DType::float16, {70});
  launch(kernels, {view.shape, view.dtype}, {view, 3.0}, {view}, serial_executor());
  for (const Float16 value : values) EXPECT_EQ(float{value}, 5.5F);
}

TEST_F(Running, ThreadsShareOneKernel) {
  const Function function = product();
  {
    std::vector<std::jthread> threads(6);
    for (auto& thread : threads) {
      thread = std::jthread([&] {
        EXPECT_EQ(evaluate(function, {2.0, 3.0}), 7);
        EXPECT_EQ(evaluate(product(), {2.0, 4.0}), 9);
      });
    }
  }
  EXPECT_EQ(Internals::kernel_count(function), 1);
}

/// Small whole numbers, with axes dropped from `full`, permuted, spread out and reversed at random.
struct RandomTensor {
  RandomTensor(Dims shape, double keep, std::mt19937& random) {
    std::vector<int> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 3 == 0) std::ranges::shuffle(order, random);
    Dims strides = shape;
    std::int64_t size = 1;
    std::int64_t start = 0;
    for (const int axis : order) {
      if (!std::bernoulli_distribution(keep)(random)) shape[axis] = 1;
      strides[axis] = random() % 6 == 0 ? 2 * size : size;
      size = strides[axis] * shape[axis];
      if (random() % 6 == 0) {
        start += strides[axis] * (shape[axis] - 1);
        strides[axis] *= -1;
      }
    }
    memory.resize(size);
    std::ranges::generate(memory, [&] { return static_cast<float>(random() % 7) - 3; });
    view = {memory.data() + start, DType::float32, shape, strides};
  }

  float& at(std::int64_t position, const Dims& full) const {
    float* element = view.as<float>();
    for (int axis = full.size() - 1; axis >= 0; position /= full[axis--]) {
      if (view.shape[axis] > 1) element += position % full[axis] * view.strides[axis];
    }
    return *element;
  }

  std::vector<float> memory;
  MutableTensorView view;
};

TEST_F(Running, AgreesWithALoopOnRandomLayouts) {
  Builder builder("f", {"x", "y", "z"});
  const Value x = builder.argument(0);
  const Function function = builder.finish({x * builder.argument(1), x + builder.argument(2)});
  const ThreadExecutor executor(3);
  for (unsigned seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    Dims shape;
    for (unsigned axis = random() % 5; axis > 0; --axis) {
      const std::int64_t length = std::array{1, 2, 3, 7, 33, 64, 300, 2500}[random() % 8];
      if (element_count(shape) * length < 200'000) shape.push_back(length);
    }
    const std::array inputs{RandomTensor(shape, 1, random), RandomTensor(shape, 0.6, random),
                            RandomTensor(shape, 0.6, random)};
    const std::array outputs{RandomTensor(shape, seed % 2 ? 1 : 0.5, random),
                             RandomTensor(shape, 0.8, random)};
    function.run({inputs[0].view, inputs[1].view, inputs[2].view}, {outputs[0].view, outputs[1].view},
                 executor);

    // Taking every term away again must leave 0, since whole numbers add exactly.
    const std::int64_t size = element_count(shape);
    for (std::int64_t k = 0; k < size; ++k) {
      outputs[0].at(k, shape) -= inputs[0].at(k, shape) * inputs[1].at(k, shape);
      outputs[1].at(k, shape) -= inputs[0].at(k, shape) + inputs[2].at(k, shape);
    }
    for (const RandomTensor& output : outputs) {
      for (std::int64_t k = 0; k < output.view.size(); ++k)
        ASSERT_EQ(output.at(k, output.view.shape), 0) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace bitgauge::elementwise
