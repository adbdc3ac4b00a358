#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/summary.h"
#include "bitgauge/tensor.h"

namespace bitgauge::engine {

struct SessionOptions {
  /// 0 is one for each core.
  int threads = 0;
  /// Without them, Q/DQ nodes round as they should and the layers compute in float: no sum can saturate.
  bool integer_kernels = true;
};

/// A model loaded into ONNX Runtime's CPU provider.
class Session {
 public:
  struct State;
  struct Result {
    std::vector<Tensor> outputs;
    Milliseconds time;
  };

  /// `name` is what errors call the model.
  Session(const std::filesystem::path& path, const SessionOptions& options, const std::string& name);
  explicit Session(std::unique_ptr<State> state);
  Session(Session&& other) noexcept;
  ~Session();

  /// The outputs that are tensors of numbers, in the order of `Result::outputs`.
  const std::vector<std::string>& output_names() const;
  /// `inputs` are in the model's order.
  Result run(std::span<const Tensor> inputs) const;

 private:
  std::unique_ptr<State> state_;
};

/// Whether this CPU's integer kernels add products of full 8-bit weights without saturating.
bool host_has_exact_dot_products();

}  // namespace bitgauge::engine
