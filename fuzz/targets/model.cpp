// An ONNX model: loaded, prepared, planned and written, as `quantize` does but with invented statistics.
#include "graph/model.h"

#include <onnx/checker.h>
#include <onnx/common/file_utils.h>

#include <array>
#include <filesystem>
#include <random>

#include "graph/marks.h"
#include "graph/prepare.h"
#include "graph/rescale.h"
#include "graph/write_qdq.h"
#include "model_input.h"
#include "target.h"

namespace bitgauge::fuzz {
namespace {

namespace fs = std::filesystem;

/// Ordinary and extreme statistics in turn. The number of channels is a guess, as in a damaged statistics
/// file.
graph::Calibration invent_statistics(const std::vector<graph::Watch>& watches, std::size_t seed) {
  constexpr auto ranges = std::to_array<Range>({{-1, 3}, {0, 6.5}, {0, 640}, {-1e-44, 0}, {-3e38, 3e38}});
  constexpr auto channels = std::to_array<observe::Channel>(
      {{-1, 2, 0.5, 0.2}, {0, 600, 40, 900}, {0, 0.01, 0.002, 1e-6}, {0, 0, 0, 0}, {-4e6, -4e6, -4e6, 0}});
  std::minstd_rand random(seed);
  graph::Calibration calibration;
  for (const graph::Watch& watch : watches) {
    if (watch.range && random() % 24 == 0) {
      calibration.unusable[watch.tensor] = "held only zeros";
    } else if (watch.range) {
      calibration.ranges[watch.tensor] = ranges[random() % ranges.size()];
    }
    if (watch.axis == graph::ChannelAxis::none) continue;
    graph::Calibration::Measured& measured = calibration.measured[watch.tensor] = {watch.axis};
    for (std::size_t count = random() % 4 == 0 ? random() % 5 : 2; count > 0; --count)
      measured.channels.push_back(channels[random() % channels.size()]);
  }
  return calibration;
}

/// What ONNX's own checker has against a model, types and shapes included.
std::string objection_to(const fs::path& path) {
  try {
    onnx::ModelProto model;
    onnx::LoadProtoFromPath(path.string(), model);
    onnx::checker::check_model(model, true);
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

void run(std::string_view bytes) {
  const std::optional<onnx::ModelProto> text = model_from_text(bytes);
  const fs::path path = write("model/in.onnx", text ? text->SerializeAsString() : bytes);
  static const fs::path weights = write("model/weights", std::string(2048, '='));

  graph::Model model = graph::Model::load(path);
  model.inputs();
  graph::prepare(model);
  // The length chooses the options, so that an input stays an ordinary model.
  graph::PlanOptions options{static_cast<Target>(bytes.size() % 3)};
  options.dynamic = options.target != Target::tensorrt && bytes.size() % 5 == 0;
  graph::Calibration calibration;
  if (!options.dynamic) {
    const std::vector<graph::Watch> watches = graph::watch_list(model, options);
    graph::Model observed = model;
    graph::add_marks(observed, watches);
    calibration = invent_statistics(watches, bytes.size());
    graph::rescale_channels(model, options, calibration);
  }
  graph::write_qdq(model, graph::make_plan(model, options, calibration), calibration);

  const fs::path output = scratch() / "model/out.onnx";
  fs::remove(output);
  model.save(output, false);
  if (objection_to(path).empty()) {
    const std::string objection = objection_to(output);
    require(objection.empty(), "a valid model stays valid, but: " + objection);
  }
}

}  // namespace bitgauge::fuzz
