#pragma once

#include <functional>

#include "runtime/chain.h"

namespace bitgauge::runtime {

/// Records whole samples on a chain that was opened with a `recording_folder`.
class SampleRecording {
 public:
  explicit SampleRecording(Chain chain) : chain_(std::move(chain)) {}

  void run(const data::Driver* driver, std::span<const Tensor> sample);
  /// One for each sample, with its steps back to back. Nothing if they were more than the runtime can record.
  std::optional<std::vector<RecordedRun>> finish();

 private:
  Chain chain_;
  /// The part of each step, and how many steps each sample took.
  std::vector<std::size_t> parts_;
  std::vector<std::size_t> steps_;
};

}  // namespace bitgauge::runtime
