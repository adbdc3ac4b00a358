// Chooses a 4-bit scale for values with long tails, by two methods, and prints the noise that each leaves.
#include <bitgauge/observers.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <utility>
#include <vector>

int main() {
  constexpr int count = 100'000;
  std::vector<float> values(count), rounded(count);
  std::mt19937 random(0);
  std::student_t_distribution<float> distribution(8);
  for (float& value : values) value = distribution(random);
  const bitgauge::TensorView input(values.data(), bitgauge::DType::float32, {count});

  const bitgauge::Quantization int4{.quant_min = -8, .quant_max = 7, .symmetric = true};
  for (const auto& [name, method] :
       {std::pair{"minmax", bitgauge::RangeMethod::minmax}, std::pair{"mse", bitgauge::RangeMethod::mse}}) {
    bitgauge::SketchObserver observer({.quantization = int4, .method = method});
    observer.observe(input);
    const bitgauge::QParams chosen = observer.qparams();
    bitgauge::fake_quantize(input, {rounded.data(), input.dtype, input.shape}, {&chosen, 1}, int4);

    double signal = 0, noise = 0;
    for (int i = 0; i < count; ++i) {
      signal += std::pow(values[i], 2);
      noise += std::pow(values[i] - rounded[i], 2);
    }
    std::printf("%s: scale %.3f, signal-to-noise %.1f dB\n", name, chosen.scale,
                10 * std::log10(signal / noise));
  }
}
