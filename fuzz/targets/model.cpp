// An ONNX model: loaded, prepared, planned and written, as `quantize` does but with invented statistics.
#include <onnx/checker.h>
#include <onnx/common/file_utils.h>

#include <array>
#include <filesystem>
#include <random>

#include "ir/files.h"
#include "model_input.h"
#include "passes/prepare.h"
#include "plan/plan.h"
#include "recipe/json.h"
#include "runtime/observer_placement.h"
#include "target.h"
#include "targets/apply.h"

namespace bitgauge::fuzz {
namespace {

namespace fs = std::filesystem;

/// Ordinary and extreme statistics in turn. The number of channels is a guess, as in a damaged statistics
/// file.
calibration::Calibration invent_statistics(const std::vector<runtime::Watch>& watches, std::size_t seed) {
  constexpr auto ranges = std::to_array<Range>({{-1, 3}, {0, 6.5}, {0, 640}, {-1e-44, 0}, {-3e38, 3e38}});
  constexpr auto channels = std::to_array<observe::Channel>(
      {{-1, 2, 0.5, 0.2}, {0, 600, 40, 900}, {0, 0.01, 0.002, 1e-6}, {0, 0, 0, 0}, {-4e6, -4e6, -4e6, 0}});
  std::minstd_rand random(seed);
  calibration::Calibration calibration;
  for (const runtime::Watch& watch : watches) {
    if (watch.range && random() % 24 == 0) {
      calibration.unusable[watch.tensor] = "held only zeros";
    } else if (watch.range) {
      calibration.ranges[watch.tensor] = ranges[random() % ranges.size()];
    }
    if (watch.axis == ir::ChannelAxis::none) continue;
    calibration::Calibration::Measured& measured = calibration.measured[watch.tensor] = {watch.axis};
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

  ir::Model model = ir::load(path);
  inputs_of(model);
  passes::prepare(model);
  // The length chooses the options, so that an input stays an ordinary model.
  plan::Options options{static_cast<Target>(bytes.size() % 3)};
  if (bytes.size() % 11 == 0) options.target = bytes.size() % 2 == 0 ? Target::openvino : Target::injected;
  if (bytes.size() % 5 == 0 && targets::get(options.target).abilities().has_dynamic_ranges)
    options.mode = Mode::dynamic;
  if (bytes.size() % 7 == 0) options.mode = Mode::weights;
  calibration::Calibration calibration;
  if (options.mode == Mode::calibrated) {
    const std::vector<runtime::Watch> watches = watch_list(model, options);
    ir::Model observed = model;
    add_observers_in_line(observed, watches);
    calibration = invent_statistics(watches, bytes.size());
  }
  const recipe::Recipe recipe =
      make_recipe({model, calibration, choose_rescalings(model, options, calibration)}, options);
  const std::string text_of_recipe = to_json(recipe);

  const fs::path output = scratch() / "model/out.onnx";
  fs::remove(output);
  try {
    require(recipe::from_json(text_of_recipe, "its text") == recipe, "a recipe reads back as it was");
    targets::Rescaled rescaled(std::move(model), recipe);
    targets::write(rescaled.model, lay_out(rescaled, recipe), recipe.target);
    targets::get(recipe.target).tune(rescaled.model);
    save(rescaled.model, output, false);
  } catch (const Error& error) {
    require(false, std::string("the planner's recipe can be carried out, but: ") + error.what());
  }
  if (objection_to(path).empty()) {
    const std::string objection = objection_to(output);
    require(objection.empty(), "a valid model stays valid, but: " + objection);
  }
}

}  // namespace bitgauge::fuzz
