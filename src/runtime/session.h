#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitgauge/summary.h"
#include "bitgauge/tensor.h"
#include "ir/model.h"
#include "runtime/recording.h"

namespace bitgauge::runtime {

constexpr int most_threads = 1024;
/// The attribute by which a node of one of our operators is told from the others.
inline constexpr const char* index_attribute = "index";

/// How a session holds float weights. ONNX Runtime packs them into a layout that is up to twice as fast.
enum class Weights : std::uint8_t {
  packed,
  /// As they are, in the model's own file.
  mapped,
  /// In temporary files; see `prepare_files_for_weights`.
  packed_in_files
};

struct SessionOptions {
  /// 0 is one for each core.
  int threads = 0;
  /// Without them, Q/DQ nodes round as they should and the layers compute in float: no sum can saturate.
  bool integer_kernels = true;
  /// Where the model computes. Inputs and outputs are on the CPU either way.
  Device device;
  /// If set, ONNX Runtime times every node, for a file in this folder.
  std::filesystem::path recording_folder;
  /// Whether an output of maps from class to score, as a ZipMap gives, counts as a tensor [samples, classes].
  bool scores_in_maps = false;
  Weights weights = Weights::packed;
};

/// "cpu", "cuda" or "cuda:N". `argument` is what an error calls it.
Device parse_device(std::string_view argument, std::string_view text);

/// A model loaded into ONNX Runtime. Several threads may run it at once.
class Session {
 public:
  struct State;
  struct Result {
    std::vector<Tensor> outputs;
    Milliseconds time;
  };

  struct Replacement {
    std::string name;
    TensorView values;
  };

  /// `name` is what errors call the model.
  Session(const std::filesystem::path& path, const SessionOptions& options, const std::string& name);
  Session(const ir::Model& model, const SessionOptions& options, const std::string& name);
  explicit Session(std::unique_ptr<State> state);
  Session(Session&& other) noexcept;
  ~Session();

  const std::vector<std::string>& input_names() const;
  /// The outputs that are tensors of numbers, in the order of `Result::outputs`. There may be none.
  const std::vector<std::string>& output_names() const;
  /// `inputs` are in the model's order. Strings come as `InputSpec::is_text` says.
  Result run(std::span<const Tensor> inputs) const;
  /// The same for contiguous views. `replacements` are for inputs that have a value of their own.
  Result run(std::span<const TensorView> inputs, std::span<const Replacement> replacements = {}) const;
  /// The runs that `SessionOptions::recording_folder` asked for.
  std::vector<RecordedRun> finish_recording();

 private:
  std::unique_ptr<State> state_;
};

}  // namespace bitgauge::runtime
