#include "operators/step.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"

namespace bitgauge::operators {
namespace {

template <class T>
std::span<const T> take(std::span<const T>& rest, std::size_t count) {
  if (rest.size() < count) fail("its steps end too early");
  return std::exchange(rest, rest.subspan(count)).first(count);
}

int within(std::int64_t number, std::int64_t least, std::int64_t most, std::string_view what) {
  if (number < least || number > most) fail("a step has the {} {}, which does not exist", what, number);
  return static_cast<int>(number);
}

}  // namespace

EncodedSteps encode(std::span<const Step> steps) {
  EncodedSteps encoded;
  auto& [integers, numbers] = encoded;
  for (const Step& step : steps) {
    integers.insert(integers.end(), {static_cast<int>(step.kind), step.operand, step.output, step.keeps});
    integers.insert(integers.end(), step.table.begin(), step.table.end());
    numbers.insert(numbers.end(), {step.low, step.high, step.factor, step.zero});
    numbers.insert(numbers.end(), step.scale.begin(), step.scale.end());
    numbers.insert(numbers.end(), step.shift.begin(), step.shift.end());
  }
  return encoded;
}

std::vector<Step> decode(const EncodedSteps& encoded, std::int64_t channels, int operands, int outputs) {
  std::span<const std::int64_t> integers = encoded.integers;
  std::span<const float> numbers = encoded.numbers;
  std::vector<Step> steps;
  while (!integers.empty()) {
    const auto head = take(integers, 4);
    const auto settings = take(numbers, 4);
    Step step{static_cast<Step::Kind>(within(head[0], 0, static_cast<int>(Step::Kind::multiply), "kind")),
              within(head[1], Step::kept, operands - 1, "operand"),
              within(head[2], Step::no_output, outputs - 1, "output"),
              head[3] != 0,
              settings[0],
              settings[1],
              settings[2],
              settings[3]};
    if (!(step.zero >= 0 && step.zero <= 255))
      fail("a step has the zero point {}, which is no byte", step.zero);
    for (std::vector<float>* list : {&step.scale, &step.shift})
      std::ranges::copy(take(numbers, channels), std::back_inserter(*list));
    if (step.kind == Step::Kind::look_up)
      std::ranges::copy(take(integers, table_size), std::back_inserter(step.table));
    if (step.has_operand() && step.operand == Step::kept && std::ranges::none_of(steps, &Step::keeps))
      fail("a step reads a kept value before any is kept");
    steps.push_back(std::move(step));
  }
  if (steps.empty()) fail("it has no steps");
  if (!numbers.empty()) fail("it has more numbers than its steps take");
  for (int output = 0; output < outputs; ++output) {
    if (std::ranges::count(steps, output, &Step::output) != 1) fail("not one step gives output {}", output);
  }
  return steps;
}

}  // namespace bitgauge::operators
