// Running a model whose tensors the caller can see and change on their way.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "runtime/session.h"

namespace bitgauge::runtime {

/// Makes `to` the tapped form of the float32 tensor `from`. The tap waits for `after`, which keeps the copy
/// of a weight from being made long before its layer runs.
void add_tap(ir::Model& model, ir::Value& from, ir::Value& after, ir::Value& to, std::size_t index);

class TapSession {
 public:
  /// `values` begin as a copy of the tensor, and the model goes on with what is left in them.
  using Tap = std::function<void(std::size_t index, std::span<float> values, const TensorView& after)>;

  TapSession(const ir::Model& tapped, int threads);
  ~TapSession();

  const Session& session() const { return session_; }
  /// One call at a time.
  std::vector<Tensor> run(std::span<const Tensor> inputs, const Tap& tap);

 private:
  struct Operator;
  std::unique_ptr<Operator> operator_;  // It must outlive the session.
  Session session_;
};

}  // namespace bitgauge::runtime
