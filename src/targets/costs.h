// What a runtime takes for each kind of work. `./dev bench costs` fits these numbers.
#pragma once

namespace bitgauge::targets {

/// In nanoseconds.
struct Costs {
  struct Layers {
    /// For each multiplication: of a layer whose filters read many channels, and of a depthwise one.
    double product;
    double depthwise_product;
    /// For each value that a layer gives.
    double result;
    /// For each value under each place of a window, where a filter reads several channels and positions.
    double patch;
  };

  Layers in_float;
  Layers in_integers;
  /// The rest are for each value. This one is for rounding it, or for the way back, with any change of
  /// layout.
  double conversion;
  /// For an elementwise node or a pool beside integer layers.
  double float_pass;
  double integer_pass;
};

}  // namespace bitgauge::targets
