#pragma once

#include <functional>
#include <memory>
#include <span>

#include "runtime/session.h"

namespace bitgauge::runtime {

/// Runs a model from `make_twin`. Its INT8 side rounds as it should, and computes in float.
class TwinSession {
 public:
  /// Sees both forms of a tensor, unless their shapes differ. Returns whether the INT8 side is to go on from
  /// the exact values.
  using Meeting = std::function<bool(std::size_t index, const Dims& shape, std::span<const float> exact,
                                     std::span<const float> rounded)>;

  TwinSession(const ir::Model& twin, int threads);
  ~TwinSession();

  /// As in the two models.
  const std::vector<std::string>& input_names() const { return session_.input_names(); }
  /// One call at a time. The outputs of the float model come first.
  std::vector<Tensor> run(std::span<const Tensor> inputs, const Meeting& meeting);

 private:
  struct Operator;
  std::unique_ptr<Operator> operator_;  // It must outlive the session.
  Session session_;
};

}  // namespace bitgauge::runtime
