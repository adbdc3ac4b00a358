// Taking one sample through a model that needs several runs for it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/tensor.h"

namespace bitgauge::data {

/// One run of a model.
using Step = std::function<std::vector<Tensor>(std::span<const Tensor> inputs)>;

enum class Extent : std::uint8_t {
  whole,
  brief,    ///< Only the first steps, which is enough to tell one layer's error from another's.
  at_once,  ///< A decoder reads all the tokens that it is given in one run, if it can.
};

/// The tokens behind a decoder's first output, which has a row for each, or for each of the last.
struct Transcript {
  /// For each, the token that really came next; -1 after the last.
  std::vector<std::int64_t> next;
  /// How many of them were read in the first run. The others took one step each.
  std::int64_t prompt_rows = 0;
};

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
  /// For a whole run of a decoder. The sample has its choices, if it makes any.
  virtual std::optional<Transcript> transcript(std::span<const Tensor> /*sample*/) const {
    return std::nullopt;
  }
  /// The inputs of the one step that `Extent::at_once` takes, if one is enough.
  virtual std::optional<std::vector<Tensor>> only_step(std::span<const Tensor> /*sample*/) const {
    return std::nullopt;
  }
};

/// With no driver, that is one run.
inline std::vector<Tensor> drive(const Driver* driver, std::span<const Tensor> sample, const Step& step,
                                 Extent extent = Extent::whole) {
  return driver != nullptr ? driver->run(step, sample, extent) : step(sample);
}

}  // namespace bitgauge::data
