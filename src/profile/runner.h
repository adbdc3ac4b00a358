#pragma once

#include <memory>
#include <optional>

#include "bitgauge/engine.h"
#include "bitgauge/profile.h"
#include "runtime/chain.h"

namespace bitgauge::profiling {

/// Takes batches through one model, and notes the time inside it.
class Runner {
 public:
  /// `driver` may be null.
  Runner(const ProfileOptions& options, std::span<const std::filesystem::path> parts, const std::string& name,
         const data::Driver* driver);

  /// A decoder takes the steps in `choices`, or else leaves its own there, so that two models do the same
  /// work.
  void run(std::span<const Tensor> batch, std::optional<Tensor>& choices);
  /// Since the last call.
  std::vector<Milliseconds> model_times();
  /// The same, if the model is a decoder.
  std::optional<TokenTimes> token_times();

 private:
  /// One sample in a decoder.
  struct Decoded {
    double prompt_tokens;
    double steps;
    Milliseconds prompt_time;
    Milliseconds steps_time;
  };

  const data::Driver* driver_;
  /// One of the two.
  std::unique_ptr<InferenceEngine> engine_;
  std::unique_ptr<runtime::Chain> chain_;
  std::vector<Milliseconds> times_;
  std::vector<Decoded> decoded_;
};

}  // namespace bitgauge::profiling
