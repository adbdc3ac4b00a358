// Taking one sample through a model that needs several runs for it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/tensor.h"

namespace bitgauge::data {

/// One run of a model.
using Step = std::function<std::vector<Tensor>(std::span<const Tensor> inputs)>;

/// A brief run takes only the first steps, which is enough to tell one layer's error from another's.
enum class Extent : std::uint8_t { whole, brief };

/// Whatever model it is given carries its own state, so errors pile up as they will in use.
class Driver {
 public:
  virtual ~Driver() = default;
  /// The outputs that do not merely go back into the model.
  virtual const std::vector<std::string>& output_names() const = 0;
  /// Whether the model chooses its own way, as a decoder does. `run` then gives its choices as one more
  /// output. With those as one more input, another model is made to go the same way, and can be compared.
  virtual bool makes_choices() const { return false; }
  /// Each output holds what all steps gave.
  virtual std::vector<Tensor> run(const Step& step, std::span<const Tensor> sample, Extent extent) const = 0;
};

/// With no driver, that is one run.
inline std::vector<Tensor> drive(const Driver* driver, std::span<const Tensor> sample, const Step& step,
                                 Extent extent = Extent::whole) {
  return driver != nullptr ? driver->run(step, sample, extent) : step(sample);
}

}  // namespace bitgauge::data
