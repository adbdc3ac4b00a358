// ONNX Runtime's record of when each node ran.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/profile.h"

namespace bitgauge::runtime {

struct NodeEvent {
  std::string name;
  std::string op_type;
  Arithmetic arithmetic = Arithmetic::floating;
  Milliseconds start{};
  Milliseconds duration{};
  /// Without the nodes inside it, as in an If or a Loop.
  Milliseconds own_time{};
};

struct RecordedRun {
  Milliseconds start{};
  Milliseconds duration{};
  std::vector<NodeEvent> nodes;
};

std::vector<RecordedRun> read_recording(const std::filesystem::path& path, bool names_are_escaped);

/// The runs of one model at one batch size.
struct Track {
  std::size_t model = 0;
  std::string model_name;
  std::int64_t batch = 0;
  std::vector<RecordedRun> runs;
};

/// In the Trace Event format, with a process for each model and a thread for each batch size.
std::string to_trace(std::span<const Track> tracks);

}  // namespace bitgauge::runtime
