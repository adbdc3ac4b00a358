// The runs that one sample takes.
#pragma once

#include "data/driver.h"
#include "drivers/wiring.h"

namespace bitgauge::drivers {

/// Holds a model's inputs from one run to the next, and gathers the outputs.
class Episode {
 public:
  /// The first two must outlive this object. `gathered` are the names of the outputs to keep.
  Episode(const Wiring& wiring, const data::Step& step, std::span<const std::string> gathered);

  /// Copies the inputs whose role is `sample`, from the front of `tensors`.
  void give(std::span<const Tensor> tensors);
  Tensor& input(std::size_t index) { return inputs_[index]; }

  /// Runs one part, carries its state over, and returns its gathered outputs.
  std::vector<Tensor> run(std::size_t part);
  /// The same, but the state stays as it was.
  std::vector<Tensor> try_out(std::size_t part);
  /// What such a run would be given.
  std::vector<Tensor> inputs_for(std::size_t part) &&;

 private:
  void select(std::size_t part);
  std::vector<Tensor> run(std::size_t part, bool carries);

  const Wiring& wiring_;
  const data::Step& step_;
  std::span<const std::string> gathered_;
  std::vector<Tensor> inputs_;
};

/// For each output, what all steps gave, one after the other along `axis`, which is 0 or follows a first axis
/// of 1. Steps of unlike shapes give a flat list.
std::vector<Tensor> concatenate(std::vector<std::vector<Tensor>> steps, int axis);

}  // namespace bitgauge::drivers
