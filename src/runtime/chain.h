#pragma once

#include "data/driver.h"
#include "runtime/session.h"

namespace bitgauge::runtime {

/// One session, or those of several parts that stand for the one model that `published::join` makes of them.
class Chain {
 public:
  explicit Chain(std::vector<Session> parts);
  /// `name` is what errors call them together.
  Chain(std::span<const std::filesystem::path> files, const SessionOptions& options, const std::string& name);
  /// The same for a large model. A file that holds many weights itself goes through a temporary copy with
  /// external data, which ONNX Runtime maps, where it would otherwise hold them two or three times.
  static Chain lean(std::span<const std::filesystem::path> files, const SessionOptions& options,
                    const std::string& name);

  /// Of the first part.
  const std::vector<std::string>& input_names() const { return parts_.front().input_names(); }
  const std::vector<std::string>& output_names() const { return outputs_; }

  /// One step, with the inputs of the joined model.
  Session::Result run(std::span<const Tensor> inputs) const;
  /// A whole sample. The time is that of all its steps.
  Session::Result run(const data::Driver* driver, std::span<const Tensor> sample) const;
  /// Those of all steps, in the order in which they ran. `order` has the part of each.
  std::vector<RecordedRun> finish_recording(std::span<const std::size_t> order);
  std::size_t part_for(std::span<const Tensor> inputs) const;

 private:
  std::vector<Session> parts_;
  std::vector<std::string> outputs_;
};

/// What errors call one of the `files` of the model `name`.
std::string part_name(std::span<const std::filesystem::path> files, const std::filesystem::path& file,
                      const std::string& name);

}  // namespace bitgauge::runtime
