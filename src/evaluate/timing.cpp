#include "evaluate/timing.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "calibrate/pass.h"

namespace bitgauge::evaluation {

void time_both(const runtime::Chain& reference, const runtime::Chain& quantized, bool are_warm,
               const data::Driver* driver, data::Batch& batch, const Progress& progress,
               Comparison& comparison) {
  constexpr std::size_t fewest_rounds = 5;
  constexpr std::size_t most_rounds = 200;
  constexpr Milliseconds budget(500);
  // A sample of many steps averages much of the chance by itself, so it gets fewer rounds if they take
  // longer.
  const Milliseconds patience(driver != nullptr ? 1000 : HUGE_VAL);
  if (driver != nullptr && driver->makes_choices()) {
    batch.inputs.push_back(std::move(reference.run(driver, batch.inputs).outputs.back()));
  } else if (driver != nullptr && !are_warm) {
    reference.run(driver, batch.inputs);
  }
  if (!are_warm) quantized.run(driver, batch.inputs);
  std::array<std::vector<Milliseconds>, 2> times;
  for (Milliseconds spent{};
       spent < (times[0].size() < fewest_rounds ? patience : budget) && times[0].size() < most_rounds;) {
    calibration::announce(progress, "timing");
    spent += times[0].emplace_back(reference.run(driver, batch.inputs).time);
    spent += times[1].emplace_back(quantized.run(driver, batch.inputs).time);
  }
  for (auto& each : times) std::ranges::sort(each);
  comparison.batch = batch.rows;
  comparison.float_time = times[0][times[0].size() / 2];
  comparison.int8_time = times[1][times[1].size() / 2];
}

}  // namespace bitgauge::evaluation
