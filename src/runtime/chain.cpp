#include "runtime/chain.h"

#include <malloc.h>

#include <algorithm>

#include "core/fail.h"
#include "core/scratch_folder.h"
#include "ir/files.h"

namespace bitgauge::runtime {
namespace {

/// No graph is as large without its weights.
constexpr std::uintmax_t most_graph_bytes = 16 << 20;

std::vector<Session> open_all(std::span<const std::filesystem::path> files, const SessionOptions& options,
                              const std::string& name) {
  std::vector<Session> parts;
  for (const std::filesystem::path& file : files) {
    SessionOptions own = options;
    // The runtime names its record after the time, to the second.
    if (!own.recording_folder.empty())
      std::filesystem::create_directory(own.recording_folder /= std::to_string(parts.size()));
    parts.emplace_back(file, own, part_name(files, file, name));
  }
  return parts;
}

}  // namespace

std::string part_name(std::span<const std::filesystem::path> files, const std::filesystem::path& file,
                      const std::string& name) {
  return files.size() == 1 ? name : fmt::format("{} of {}", quote(file.filename().string()), name);
}

Chain::Chain(std::vector<Session> parts) : parts_(std::move(parts)) {
  for (const Session& part : parts_) std::ranges::copy(part.output_names(), std::back_inserter(outputs_));
}

Chain::Chain(std::span<const std::filesystem::path> files, const SessionOptions& options,
             const std::string& name)
    : Chain(open_all(files, options, name)) {}

Chain Chain::lean(std::span<const std::filesystem::path> files, const SessionOptions& options,
                  const std::string& name) {
  std::vector<Session> parts;
  for (const std::filesystem::path& file : files) {
    std::optional<ScratchFolder> scratch;
    std::filesystem::path opened = file;
    if (std::error_code unknown; std::filesystem::file_size(file, unknown) > most_graph_bytes)
      ir::save_temporary(ir::load(file), opened = scratch.emplace().path() / "copy.onnx");
    // The allocator keeps what earlier models have freed, in pieces that may not fit this one's.
    malloc_trim(0);
    parts.emplace_back(opened, options, part_name(files, file, name));
  }
  return Chain(std::move(parts));
}

std::size_t Chain::part_for(std::span<const Tensor> inputs) const {
  return parts_.size() == 1 ? 0 : *inputs.back().view().as<std::int64_t>();
}

Session::Result Chain::run(std::span<const Tensor> inputs) const {
  if (parts_.size() == 1) return parts_.front().run(inputs);
  const std::size_t index = part_for(inputs);
  std::ptrdiff_t earlier_outputs = 0;
  for (const Session& earlier : std::span(parts_).first(index)) {
    inputs = inputs.subspan(earlier.input_names().size());
    earlier_outputs += std::ssize(earlier.output_names());
  }
  Session::Result own = parts_[index].run(inputs.first(parts_[index].input_names().size()));
  Session::Result result{std::vector<Tensor>(outputs_.size()), own.time};
  std::ranges::move(own.outputs, result.outputs.begin() + earlier_outputs);
  return result;
}

Session::Result Chain::run(const data::Driver* driver, std::span<const Tensor> sample) const {
  Milliseconds time{};
  std::vector<Tensor> outputs = drive(driver, sample, [&](std::span<const Tensor> inputs) {
    Session::Result step = run(inputs);
    time += step.time;
    return std::move(step.outputs);
  });
  return {std::move(outputs), time};
}

std::vector<RecordedRun> Chain::finish_recording(std::span<const std::size_t> order) {
  std::vector<std::vector<RecordedRun>> by_part;
  for (Session& part : parts_) std::ranges::reverse(by_part.emplace_back(part.finish_recording()));
  std::vector<RecordedRun> runs;
  for (const std::size_t part : order) {
    if (by_part[part].empty()) break;
    runs.push_back(std::move(by_part[part].back()));
    by_part[part].pop_back();
  }
  return runs;
}

}  // namespace bitgauge::runtime
