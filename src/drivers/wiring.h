// Where each input of a model gets its value from, and where each output goes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "bitgauge/data.h"
#include "core/input_spec.h"
#include "ir/model.h"

namespace bitgauge::drivers {

/// It lists the inputs and outputs of all parts in turn, as `published::join` does.
struct Wiring {
  enum class Role : std::uint8_t {
    sample,
    constant,
    carried,  ///< From an output of an earlier run.
    tokens,
    mask,  ///< Ones, for all tokens so far.
    positions,
    past_length,
    has_past,
    encoder_mask,
  };
  struct Input {
    InputSpec spec;
    std::size_t part = 0;
    /// What the file calls each axis; may be empty.
    std::vector<std::string> axes;
    Role role = Role::sample;
    double constant = 0;
    /// The shape of the zeros that it holds until it is given more.
    Dims start;
  };
  struct Output {
    std::string name;
    std::size_t part = 0;
    /// The inputs that it becomes.
    std::vector<std::size_t> feeds;
  };

  /// Only what `options` name is wired at first. Throws ValueError for a name that the parts do not have.
  Wiring(std::span<const ir::Model> parts, const StepOptions& options);

  /// Wires the pairs that their names tell, but for the inputs that the samples `hold`.
  void find_state(std::span<const std::string> held);
  void connect(Output& output, std::size_t input);
  /// The first of this name in the part whose role is still `sample`; or null.
  Input* find_open(std::size_t part, std::initializer_list<std::string_view> names);
  bool has(Role role) const;
  /// The inputs that are left for the samples.
  std::vector<InputSpec> open_inputs() const;
  /// What is carried and what is constant, for the summary.
  std::vector<std::string> describe() const;

  std::size_t parts = 1;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
};

/// A tensor of one number.
Tensor filled(DType dtype, const Dims& shape, double value);

}  // namespace bitgauge::drivers
