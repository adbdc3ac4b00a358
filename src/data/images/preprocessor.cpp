#include "data/images/preprocessor.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "core/names.h"
#include "data/file.h"
#include "data/images/processor_classes.h"
#include "data/images/settings.h"
#include "data/size_limits.h"

namespace bitgauge::data {
namespace {

namespace fs = std::filesystem;
using Resize = Geometry::Resize;
using Sizing = ProcessorClass::Sizing;

constexpr std::string_view followed_steps = "do_center_crop do_normalize do_pad do_rescale do_resize";
/// These concern labels, or do what we always do.
constexpr std::string_view harmless_steps = "do_convert_annotations do_convert_rgb do_reduce_labels";

/// Pillow's numbers for its filters.
constexpr int pillow_bilinear = 2;
constexpr int pillow_bicubic = 3;
/// From this size on, ConvNeXt stretches an image and does not crop it.
constexpr std::int64_t convnext_stretches_from = 384;
constexpr std::int64_t yolos_patch_side = 16;

Size square(std::int64_t side) { return {side, side}; }

/// The side of which `side` is the part `share`, rounded down.
std::int64_t widened(std::int64_t side, double share) {
  const double result = static_cast<double>(side) / share;
  if (result < 1 || result > limits::image_side)
    fail("\"crop_pct\" asks for a side of {:.0f}, but it must be from 1 to {}", result, limits::image_side);
  return static_cast<std::int64_t>(result);
}
Size widened(Size size, double share) { return {widened(size.height, share), widened(size.width, share)}; }

Size height_and_width(const Settings& settings, const std::string& key) {
  if (settings[key].is_object()) {
    const Settings size = settings.section(key);
    return {size.side("height"), size.side("width")};
  }
  const std::vector<std::int64_t> sides = settings.sides(key);
  if (sides.size() > 2) fail("{} must be a height and a width", quote(key));
  return {sides.front(), sides.back()};
}

Geometry read_size(const Settings& settings, Sizing sizing) {
  if (settings["size"].is_number()) {
    const std::int64_t side = settings.side("size");
    if (sizing != Sizing::detr && sizing != Sizing::yolos)
      return {settings.is_on("default_to_square") ? Resize::stretch : Resize::cover, square(side)};
    return {Resize::edges, {side, settings.side("max_size")}};
  }
  if (settings["size"].is_object()) {
    const Settings size = settings.section("size");
    if (size.has("longest_edge"))
      return {Resize::edges, {size.side("shortest_edge"), size.side("longest_edge")}};
    if (size.has("shortest_edge")) return {Resize::cover, square(size.side("shortest_edge"))};
    if (size.has("max_height")) return {Resize::inside, {size.side("max_height"), size.side("max_width")}};
  }
  return {Resize::stretch, height_and_width(settings, "size")};
}

Geometry read_resizing(const Settings& settings, Sizing sizing) {
  Geometry geometry = read_size(settings, sizing);
  Size& box = geometry.box;
  if (sizing == Sizing::convnext) {
    if (geometry.resize != Resize::cover) fail("\"size\" must give a \"shortest_edge\"");
    if (box.height >= convnext_stretches_from) return {Resize::stretch, box};
    geometry.window = box;
    box = widened(box, settings.positive("crop_pct"));
  } else if (sizing == Sizing::poolformer && settings.has("crop_pct")) {
    if (geometry.resize != Resize::cover && geometry.resize != Resize::stretch)
      fail("\"size\" must give a \"shortest_edge\", or a height and a width");
    if (box.height == box.width) geometry.resize = Resize::cover;
    box = widened(box, settings.positive("crop_pct"));
  } else if (sizing == Sizing::levit && geometry.resize == Resize::cover) {
    box = square(static_cast<std::int64_t>(256.0 / 224 * static_cast<double>(box.height)));
  } else if (sizing == Sizing::yolos && geometry.resize == Resize::edges) {
    geometry.multiple = yolos_patch_side;
  } else if (sizing == Sizing::dpt) {
    if (geometry.resize != Resize::stretch) fail("\"size\" must give a height and a width");
    const Geometry rounding{Resize::least_change, box, settings.side("ensure_multiple_of")};
    if (settings.is_on("keep_aspect_ratio")) return rounding;
    box = rounding.resized(box);
  }
  return geometry;
}

Geometry read_geometry(const Settings& settings, Sizing sizing) {
  Geometry geometry = settings.is_on("do_resize") ? read_resizing(settings, sizing) : Geometry{Resize::none};
  geometry.centres_as_transformers = true;
  if (settings.is_on("do_center_crop")) {
    if (geometry.window) fail("it crops twice, by \"crop_pct\" and by \"do_center_crop\"");
    geometry.window = height_and_width(settings, "crop_size");
  }
  geometry.pads = settings.is_on("do_pad");
  if (sizing == Sizing::dpt) {
    if (geometry.pads && settings.has("size_divisor")) fail("it pads to a multiple of \"size_divisor\"");
    geometry.pads = false;
  }
  if (geometry.pads && settings.has("pad_size")) geometry.canvas = height_and_width(settings, "pad_size");
  return geometry;
}

void read_normalisation(const Settings& settings, const std::string& mean, const std::string& deviation,
                        Preprocessor& result) {
  result.mean = settings.numbers(mean);
  result.std = settings.numbers(deviation);
  if (std::ranges::min(result.std) <= 0) fail("{} must be above 0", quote(deviation));
  result.grey = settings[mean].is_array() && result.mean.size() == 1;
}

/// Removes the steps that the class does not take, and refuses those that we do not know.
void check_steps(Settings& settings, const ProcessorClass& type) {
  const nlohmann::json keys = settings.object();
  for (const auto& [key, value] : keys.items()) {
    const bool is_step = key.starts_with("do_") || key == "use_square_size";
    if (has_word(type.ignored_steps, key) || has_word(harmless_steps, key)) {
      settings.erase(key);
    } else if (is_step && settings.is_on(key) && !has_word(followed_steps, key) &&
               !nlohmann::json::parse(type.defaults).contains(key)) {
      fail("it has the step {}, which is not supported", quote(key));
    }
  }
}

/// Early files name no class. transformers then goes by the model's type.
const ProcessorClass& class_of(const Settings& settings, const fs::path& folder) {
  if (settings.has("sampling_rate")) fail("it prepares sound, not images");
  const nlohmann::json& custom = settings["auto_map"];
  if (custom.contains("AutoImageProcessor") || custom.contains("AutoFeatureExtractor"))
    fail("it runs Python code of its own");
  for (const char* key : {"image_processor_type", "feature_extractor_type"}) {
    if (!settings.has(key)) continue;
    if (const ProcessorClass* type = find_processor_class(settings.text(key))) return *type;
    fail("its class, {}, is not supported", quote(settings.text(key)));
  }
  std::string model_type;
  try {
    if (const std::optional<Settings> model = Settings::read(folder / "config.json"))
      model_type = model->text("model_type");
  } catch (const Error& error) {
    fail("it names no class, and config.json cannot tell: {}", error.what());
  }
  if (const ProcessorClass* type = processor_class_of_model(model_type)) return *type;
  if (!model_type.empty())
    fail("it names no class, and that of model type {} is not supported", quote(model_type));

  // Without config.json, as beside a lone .onnx file, the keys must leave no doubt. ViT's are the plain
  // steps.
  const auto has = [&](const char* key) { return settings.has(key); };
  const bool complete = std::ranges::all_of(std::array{"size", "image_mean", "image_std"}, has);
  const bool special =
      std::ranges::any_of(std::array{"crop_pct", "max_size", "format", "keep_aspect_ratio"}, has) ||
      (has("crop_size") && !(settings["size"].is_object() && has("do_center_crop")));
  if (!complete || special)
    fail("it names no class in \"image_processor_type\", and no config.json gives the model's type");
  return *find_processor_class("ViTImageProcessor");
}

Preprocessor from_transformers(Settings settings, const fs::path& folder) {
  const ProcessorClass& type = class_of(settings, folder);
  if (settings.has("pad_and_return_pixel_mask") && !settings.is_on("pad_and_return_pixel_mask"))
    settings.fill_in(R"({"do_pad": false})");
  for (const std::string_view defaults : {type.defaults, type.normalisation, shared_defaults})
    settings.fill_in(defaults);
  check_steps(settings, type);

  Preprocessor result{.geometry = read_geometry(settings, type.sizing),
                      .bgr = settings.is_on("do_flip_channel_order"),
                      .gain = 255 * (settings.is_on("do_rescale") ? settings.positive("rescale_factor") : 1)};
  const bool filters = settings.has("resample") && result.geometry.resize != Resize::none;
  if (!filters || settings["resample"] == pillow_bilinear) result.filter = Filter::bilinear;
  if (filters && settings["resample"] == pillow_bicubic) result.filter = Filter::bicubic;
  if (settings.is_on("do_normalize")) read_normalisation(settings, "image_mean", "image_std", result);
  return result;
}

Preprocessor from_timm(const Settings& given) {
  nlohmann::json without_nulls = nlohmann::json::object();
  without_nulls.merge_patch(given.object());
  Settings settings(std::move(without_nulls));
  settings.fill_in(R"({"input_size": [3, 224, 224], "interpolation": "bicubic", "crop_pct": 0.875,
      "crop_mode": "center", "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]})");
  const std::vector<std::int64_t> shape = settings.sides("input_size");
  if (shape.size() != 3) fail("\"input_size\" must be channels, height and width");
  const Size size{shape[1], shape[2]};
  const std::string mode = settings.text("crop_mode");
  if (mode != "squash" && (mode != "center" || size.height != size.width))
    fail("its \"crop_mode\", {}, is not supported for {}", quote(mode), size_text(size));

  Preprocessor result{.geometry = {.resize = mode == "squash" ? Resize::stretch : Resize::cover,
                                   .box = widened(size, settings.positive("crop_pct")),
                                   .window = size},
                      .filter = from_word<Filter>(settings.text("interpolation"))};
  read_normalisation(settings, "mean", "std", result);
  result.grey = shape[0] == 1;
  return result;
}

/// Where each kind of file keeps the settings, in the order in which transformers looks.
struct Place {
  const char* file;
  const char* section;
};
constexpr auto places = std::to_array<Place>({{"processor_config.json", "image_processor"},
                                              {"preprocessor_config.json", nullptr},
                                              {"config.json", "pretrained_cfg"}});

/// Any program may have a config.json, and even transformers writes NaN there, which JSON lacks.
bool mentions(const fs::path& path, std::string_view key) {
  std::error_code absent;
  return fs::is_regular_file(path, absent) &&
         File(path).read_text(0, limits::configuration_bytes).find(key) != std::string::npos;
}

}  // namespace

std::optional<Preprocessor> read_preprocessor(const fs::path& folder) {
  if (folder.empty()) return std::nullopt;
  for (const auto& [name, section] : places) {
    const fs::path file = folder / name;
    if (file.filename() == "config.json" && !mentions(file, section)) continue;
    try {
      std::optional<Settings> settings = Settings::read(file);
      if (!settings || (section != nullptr && !settings->has(section))) continue;
      if (section != nullptr) settings = settings->section(section);
      // transformers saves a wrapped timm model's settings in its own file.
      const bool wrapped = settings->has("data_config");
      Preprocessor result = wrapped                            ? from_timm(settings->section("data_config"))
                            : file.filename() == "config.json" ? from_timm(*settings)
                                                               : from_transformers(*settings, folder);
      result.file = file;
      return result;
    } catch (const Error& error) {
      fail("cannot follow the preprocessing in {}: {}", quote(file.string()), error.what());
    }
  }
  return std::nullopt;
}

}  // namespace bitgauge::data
