#include "graph/rescale.h"

#include <algorithm>
#include <cmath>

#include "graph/activations.h"
#include "graph/channel_order.h"
#include "graph/layer.h"
#include "graph/scale_search.h"
#include "observe/range_search.h"

namespace bitgauge::graph {
namespace {

// Noise is a share of a layer's output power. Factors that fold into constants cost nothing at run time, so
// they need gain less than those that take a Mul.
constexpr double folded_gain = 1.25;
constexpr double multiplied_gain = 1.5;
constexpr double least_multiplied_saving = 5e-4;
/// Below this gain over the whole model, a second pass is not worth its time.
constexpr double model_gain = 1.4;

/// A tensor to rescale, and what makes up for it.
struct Site {
  std::string tensor;
  /// The layers that read it, which take the factors into their weights. Without any, a Mul restores it.
  std::vector<const Step*> readers;
  /// The layer that gives it, if that can divide by the factors.
  const Step* producer = nullptr;
  /// Or else the constants of the normalisation that gives it. Without either, a Mul divides.
  std::vector<Step::Slot> constants;
  /// Without readers: the least value that matters to the activation or gate after it.
  float floor = 0;
  observe::Channels channels;
  ChannelScales scales;

  bool needs_mul() const { return readers.empty() || (producer == nullptr && constants.empty()); }
  bool pays() const {
    const auto& [factors, before, after] = scales;
    return needs_mul() ? before > after * multiplied_gain && before - after > least_multiplied_saving
                       : before > after * folded_gain;
  }
};

class Rescaler {
 public:
  Rescaler(Model& model, const PlanOptions& options, Calibration& calibration)
      : target_(options.target),
        plan_(plan_for_cpu(model, options)),
        editor_(model.document()),
        calibration_(calibration) {
    for (const Step& step : plan_.steps) {
      if (!step.weight_axis || shares_weight(step)) continue;
      layers_by_result_[step.results[0]] = &step;
      if (input_channels(editor_, step, calibration) != nullptr)
        layers_by_input_[editor_.node(step.node).input(0)].push_back(&step);
    }
  }

  Rescaled run() && {
    std::vector<Site> sites;
    double before = 0;
    double after = 0;
    const auto consider = [&](std::optional<Site> site) {
      if (!site) return;
      before += site->scales.noise_before;
      after += site->pays() ? site->scales.noise_after : site->scales.noise_before;
      if (site->pays()) sites.push_back(std::move(*site));
    };
    for (const auto& [tensor, readers] : layers_by_input_) consider(before_layers(tensor, readers));
    for (const auto& [tensor, layer] : layers_by_result_) consider(before_activation(tensor, *layer));
    if (!(before > after * model_gain)) return {};
    for (const Site& site : sites) apply(site);
    return std::move(result_);
  }

 private:
  /// TensorRT's plan says nothing of biases and clamps, which the factors must pass.
  static Plan plan_for_cpu(Model& model, PlanOptions options) {
    if (options.target == Target::tensorrt) options.target = Target::vnni;
    return draft_plan(model, options);
  }

  /// Rescaling would give each layer a copy. For TensorRT, a table that lost its tie would stay float.
  bool shares_weight(const Step& layer) const {
    if (target_ == Target::tensorrt && !layer.table.empty()) return true;
    const auto is_layer = [&](int reader) { return !is(editor_.node(reader), "Gather"); };
    return std::ranges::count_if(editor_.consumers(editor_.node(layer.node).input(1)), is_layer) > 1;
  }

  std::optional<Site> before_layers(const std::string& tensor,
                                    const std::vector<const Step*>& readers) const {
    Site site{.tensor = tensor,
              .readers = readers,
              .channels = with_headroom(calibration_.measured.at(tensor).channels)};
    ScaleLimits limits{.symmetric = target_ == Target::tensorrt};
    const auto reads_values = [&](int reader) { return !is(editor_.node(reader), "Shape"); };
    if (!editor_.escapes(tensor) &&
        std::ranges::count_if(editor_.consumers(tensor), reads_values) == std::ssize(readers))
      find_divisor(site, limits);
    // A tensor that is already in integers has lost what a Mul could have saved.
    const auto planned = plan_.tensors.find(tensor);
    const bool rounded = planned != plan_.tensors.end() && planned->second.replaces_float;
    if (site.needs_mul() && rounded) return std::nullopt;

    std::vector<Sensitivity> sensitivities;
    for (const Step* reader : readers) {
      const onnx::NodeProto& node = editor_.node(reader->node);
      const FilterLayout layout = filter_layout(editor_, *reader);
      sensitivities.emplace_back(editor_.constant(node.input(1)), layout, weight_limit(node, layout, target_),
                                 can_correct_bias(editor_, *reader, target_));
    }
    site.scales = search_scales(site.channels, sensitivities, limits);
    return site;
  }

  void find_divisor(Site& site, ScaleLimits& limits) const {
    const bool convolved = site.readers[0]->kind == Step::Kind::convolution;
    if (const auto found = layers_by_result_.find(site.tensor); found != layers_by_result_.end()) {
      const Step& layer = *found->second;
      if (layer.kind != site.readers[0]->kind || (layer.clamp && layer.clamp->min != 0) ||
          filter_layout(editor_, layer).filters != std::ssize(site.channels))
        return;
      site.producer = &layer;
      if (layer.clamp) limits.ceiling = layer.clamp->max;
    } else if (!convolved) {
      site.constants = gain_and_offset(site.tensor, std::ssize(site.channels));
    }
  }

  /// Of `x * gain + offset`, as one LayerNormalization or spelled out. Empty if `tensor` is anything else.
  std::vector<Step::Slot> gain_and_offset(std::string tensor, std::int64_t channels) const {
    std::vector<Step::Slot> slots;
    for (int parent = editor_.producer(tensor); parent >= 0; parent = editor_.producer(tensor)) {
      const onnx::NodeProto& node = editor_.node(parent);
      const auto fits = [&](int input) {
        return editor_.constant_shape(input_of(node, input)) == Dims{channels};
      };
      const int position = fits(1) ? 1 : 0;
      if (!fits(position)) break;
      slots.push_back({parent, position});
      if (is(node, "Mul")) return slots;
      if ((is(node, "LayerNormalization") || is(node, "RMSNormalization")) && position == 1 &&
          node.output(0) == tensor) {
        if (fits(2)) slots.push_back({parent, 2});
        if (fits(2) || input_of(node, 2).empty()) return slots;
      }
      if (!is(node, "Add")) break;
      tensor = node.input(1 - position);
      if (editor_.sole_consumer(tensor) != parent) break;
    }
    return {};
  }

  /// Where only an activation or a gate reads a layer's result, the least value of it that matters.
  std::optional<float> floor_after(const std::string& tensor, const Step& layer) const {
    if (!layer.clamp) return activation_floor(editor_, tensor);
    // Factors pass through a Relu, so layers that read it take them instead.
    if (is(editor_.node(layer.clamp->node), "Relu") && is_gated(editor_, tensor) &&
        !layers_by_input_.contains(tensor))
      return 0.0F;
    return std::nullopt;
  }

  /// A Conv's kernel must round its output, and no factor passes through the HardSwish, SiLU, GELU or gate
  /// after it.
  std::optional<Site> before_activation(const std::string& tensor, const Step& layer) const {
    const std::optional<float> floor = floor_after(tensor, layer);
    const observe::Channels* channels =
        calibration_.channels_of(tensor, ChannelAxis::second, filter_layout(editor_, layer).filters);
    if (target_ == Target::tensorrt || !floor || layer.kind != Step::Kind::convolution || channels == nullptr)
      return std::nullopt;
    Site site{.tensor = tensor, .producer = &layer, .floor = *floor, .channels = with_headroom(*channels)};
    for (observe::Channel& channel : site.channels) {
      const float min = std::max(channel.min, *floor);
      const float max = std::max(channel.max, *floor);
      channel = {min, max, 0, std::min(channel.variance, (max - min) * (max - min) / 16)};
    }
    site.scales = search_scales(site.channels, std::array{Sensitivity(site.channels)}, {});
    return site;
  }

  /// New initializers take the results, because the old ones may be shared.
  template <class Change>
  void replace(Step::Slot slot, const Change& change) {
    onnx::NodeProto& node = editor_.node(slot.node);
    Constant constant = editor_.constant(node.input(slot.input));
    change(constant.values);
    node.set_input(slot.input, editor_.add_constant(node.input(slot.input) + "_rescaled", constant));
  }

  void scale_weight(const Step& layer, const auto& scale) {
    const FilterLayout layout = filter_layout(editor_, layer);
    replace({layer.node, 1}, [&](std::vector<float>& values) { layout.for_all(std::span(values), scale); });
  }

  void add_mul(const std::string& from, const std::string& to, std::vector<float> factors,
               const Step& layer) {
    Dims shape{std::ssize(factors)};
    const Dims weight = editor_.constant_shape(editor_.node(layer.node).input(1)).value_or(Dims{});
    for (int axis = 2; axis < weight.size(); ++axis) shape.push_back(1);
    editor_.add_node("Mul",
                     {from, editor_.add_constant(to + "_factors", Constant{shape, std::move(factors)})}, to);
  }

  void apply(const Site& site) {
    const std::vector<float>& factors = site.scales.factors;
    const auto divide = [&](std::vector<float>& values) {
      for (std::size_t c = 0; c < values.size(); ++c) values[c] /= factors[c];
    };
    for (const Step::Slot slot : site.constants) replace(slot, divide);
    if (site.producer != nullptr) {
      scale_weight(*site.producer,
                   [&](float& value, std::int64_t filter, std::int64_t) { value /= factors[filter]; });
      if (site.producer->bias) replace(*site.producer->bias, divide);
    }
    for (const Step* reader : site.readers)
      scale_weight(*reader, [&](float& value, std::int64_t, std::int64_t input) { value *= factors[input]; });

    const std::string scaled =
        site.needs_mul() ? editor_.unique_name(site.tensor + "_rescaled") : site.tensor;
    if (site.readers.empty()) {
      editor_.node(editor_.producer(site.tensor)).set_output(0, scaled);
      add_mul(scaled, site.tensor, factors, *site.producer);
    } else if (site.needs_mul()) {
      std::vector<float> inverses(factors.size(), 1);
      divide(inverses);
      add_mul(site.tensor, scaled, inverses, *site.readers[0]);
      for (const Step* reader : site.readers) editor_.node(reader->node).set_input(0, scaled);
    }
    recalibrate(site, scaled);
  }

  void recalibrate(const Site& site, const std::string& scaled) {
    observe::Channels channels = site.channels;
    float low = 0;
    float high = 0;
    for (std::size_t c = 0; c < channels.size(); ++c) {
      const float factor = site.scales.factors[c];
      auto& [min, max, mean, variance, has_stray] = channels[c];
      channels[c] = {min / factor, max / factor, mean / factor, variance / (factor * factor)};
      low = std::min(low, min);
      high = std::max(high, max);
    }
    calibration_.ranges[scaled] = observe::enclose(low, high, target_ == Target::tensorrt);
    ++(site.producer != nullptr ? result_.equalized : result_.smoothed);
    if (site.readers.empty()) {
      for (const float factor : site.scales.factors)
        calibration_.channel_floors[scaled].push_back(site.floor / factor);
      return;  // A second pass would count the values below those again.
    }
    calibration_.measured[scaled] = {calibration_.measured.at(site.tensor).axis, std::move(channels)};
    result_.stale.push_back({.tensor = scaled, .at_product = site.readers[0]->kind == Step::Kind::product});
  }

  Target target_;
  const Plan plan_;
  Editor editor_;
  Calibration& calibration_;
  std::map<std::string, std::vector<const Step*>> layers_by_input_;
  std::map<std::string, const Step*> layers_by_result_;
  Rescaled result_;
};

}  // namespace

Rescaled rescale_channels(Model& model, const PlanOptions& options, Calibration& calibration) {
  // Scales that a model was trained with are in the units it has.
  const Document& document = model.document();
  if (!document.learned_activations.empty() || !document.learned_weights.empty()) return {};
  Rescaled result = Rescaler(model, options, calibration).run();
  tidy(model.document());
  const ChannelOrder order(model);
  for (Watch& watch : result.stale) watch.channels_first = order.is_first(watch.tensor);
  return result;
}

}  // namespace bitgauge::graph
