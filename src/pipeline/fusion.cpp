#include "pipeline/fusion.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "core/dispatch.h"
#include "core/fail.h"
#include "drivers/names.h"
#include "ir/files.h"
#include "ir/variant_store.h"
#include "passes/fusion/fuse.h"
#include "published/join.h"
#include "runtime/inputs.h"
#include "runtime/session.h"

namespace bitgauge::pipeline {
namespace {

/// One run of a decoder. Its cache is made up too, so no run depends on another.
struct Trial {
  const char* name;
  std::int64_t batch;
  std::int64_t past;
  std::int64_t tokens;
  /// On the left of the last sequence.
  std::int64_t padding = 0;

  std::int64_t total() const { return past + tokens; }
  std::int64_t padding_of(std::int64_t row) const { return row + 1 == batch ? padding : 0; }
};

constexpr std::array<Trial, 5> trials{{{"a prompt", 1, 0, 9},
                                       {"a step", 1, 9, 1},
                                       {"several tokens after a cache", 1, 5, 3},
                                       {"a padded batch", 2, 0, 7, 3},
                                       {"a step of a padded batch", 2, 7, 1, 3}}};
/// Few enough for any vocabulary.
constexpr unsigned token_kinds = 16;
/// Of the error in one token's values, over their size. Sums in another order make about 1e-5.
constexpr double tolerance = 1e-3;

/// Why the model stays as it was.
struct Objection {
  std::string text;
};

struct Run {
  Trial trial;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

/// `element` is given each index in turn.
template <class Element>
Tensor make_tensor(DType dtype, const Dims& shape, const Element& element) {
  Tensor tensor(dtype, shape);
  dispatch_any(dtype, [&]<class T>(std::type_identity<T>) {
    for (std::int64_t at = 0, count = element_count(shape); at < count; ++at)
      tensor.view().as<T>()[at] = static_cast<T>(static_cast<float>(element(at)));
  });
  return tensor;
}

bool is_cache(const InputSpec& input) {
  return is_float(input.dtype) && drivers::is_named_as_cache(input.name) && input.shape &&
         input.shape->size() == 4;
}

/// With the lengths that the model fixes, and without what it has no input for.
Trial fitted(Trial trial, const std::vector<InputSpec>& inputs) {
  for (const InputSpec& input : inputs) {
    const Dims shape = input.shape.value_or(Dims());
    if (is_cache(input) && shape[2] > 0) trial.past = shape[2];
    if ((input.name != "input_ids" && input.name != "inputs_embeds") || shape.size() < 2) continue;
    if (shape[0] > 0) trial.batch = shape[0];
    if (shape[1] > 0) trial.tokens = shape[1];
  }
  if (std::ranges::none_of(inputs, is_cache)) trial.past = 0;
  if (std::ranges::count(inputs, "attention_mask", &InputSpec::name) == 0 || trial.total() <= trial.padding)
    trial.padding = 0;
  return trial;
}

Tensor make_up(const InputSpec& input, const Trial& trial, std::mt19937& random) {
  const std::string& name = input.name;
  const Dims declared = input.shape.value_or(Dims());
  const auto make = [&](const Dims& shape, const auto& element) {
    if (std::ranges::count(shape, InputSpec::dynamic) > 0 || !runtime::fits(input, shape))
      throw Objection{
          fmt::format("no values can be made up for input {}", runtime::describe_inputs({&input, 1}))};
    return make_tensor(input.dtype, shape, element);
  };
  const auto noise = [&](std::int64_t) { return static_cast<double>(random()) * 0x1p-31 - 1; };
  const auto only = [&](std::int64_t number) {
    return make(declared.empty() ? Dims() : Dims{1}, [=](std::int64_t) { return number; });
  };
  const Dims fresh{trial.batch, trial.tokens};

  if (name == "input_ids") return make(fresh, [&](std::int64_t) { return random() % token_kinds; });
  // Some models let the tokens of one type see each other.
  if (name == "token_type_ids") return make(fresh, [](std::int64_t at) { return at / 2 % 2; });
  if (name == "inputs_embeds" && declared.size() == 3)
    return make({trial.batch, trial.tokens, declared[2]}, noise);
  if (name == "attention_mask") {
    return make({trial.batch, trial.total()},
                [&](std::int64_t at) { return at % trial.total() >= trial.padding_of(at / trial.total()); });
  }
  if (name == "position_ids") {
    return make(fresh, [&](std::int64_t at) {
      return std::max<std::int64_t>(trial.past + at % trial.tokens - trial.padding_of(at / trial.tokens), 0);
    });
  }
  if (name == "cache_position") return make({trial.tokens}, [&](std::int64_t at) { return trial.past + at; });
  if (name == "past_sequence_length") return only(trial.past);
  if (name == published::branch_input) return only(trial.past > 0 ? 1 : 0);
  if (name == "logits_to_keep" || name == "num_logits_to_keep") return only(0);
  if (is_cache(input)) return make({trial.batch, declared[1], trial.past, declared[3]}, noise);
  return make({InputSpec::dynamic}, noise);
}

/// Whether they agree for every token but the padding, whose values no other token sees.
bool agree(const Tensor& expected, const Tensor& actual, const Trial& trial) {
  const Dims& shape = expected.shape();
  if (actual.shape() != shape || actual.dtype() != expected.dtype()) return false;
  if (!is_float(expected.dtype()) || expected.bytes().empty())
    return std::ranges::equal(expected.bytes(), actual.bytes());
  const std::int64_t width = shape.empty() ? 1 : shape[shape.size() - 1];
  const std::int64_t rows = element_count(shape) / width;
  // Logits and caches both have the batch first, and the latest tokens on the axis before the last.
  const auto is_padding = [&](std::int64_t row) {
    if (shape.size() < 3 || shape[0] != trial.batch) return false;
    const std::int64_t tokens = shape[shape.size() - 2];
    return trial.total() - tokens + row % tokens < trial.padding_of(row / (rows / trial.batch));
  };
  return dispatch_float(expected.dtype(), "an output", [&]<class T>(std::type_identity<T>) {
    for (std::int64_t row = 0; row < rows; ++row) {
      if (is_padding(row)) continue;
      double power = 0;
      double error = 0;
      for (std::int64_t at = row * width; at < (row + 1) * width; ++at) {
        const double ours = static_cast<float>(expected.view().as<T>()[at]);
        const double theirs = static_cast<float>(actual.view().as<T>()[at]);
        // A model may rule a token out with an infinite logit.
        if (std::isinf(ours) && ours == theirs) continue;
        power += ours * ours;
        error += (ours - theirs) * (ours - theirs);
      }
      // Some exports give NaN for a padded sequence, and there is nothing to keep in that.
      if (std::isnan(power) && trial.padding > 0) continue;
      if (!(error <= tolerance * tolerance * power) || std::isinf(error)) return false;
    }
    return true;
  });
}

/// Those trials that the model takes. A decoder for later steps may refuse an empty cache, for example.
std::vector<Run> run_trials(const runtime::Session& session, const std::vector<InputSpec>& inputs) {
  std::vector<Run> runs;
  std::string refusal;
  for (const Trial& wanted : trials) {
    std::mt19937 random;
    Run run{fitted(wanted, inputs)};
    for (const InputSpec& input : inputs) run.inputs.push_back(make_up(input, run.trial, random));
    try {
      run.outputs = session.run(run.inputs).outputs;
      runs.push_back(std::move(run));
    } catch (const Error& error) {
      refusal = error.what();
    }
  }
  if (runs.empty()) throw Objection{refusal};
  return runs;
}

/// One session at a time, with its weights mapped.
void compare(const ir::Model& spelled, const ir::Model& fused, const ir::VariantStore& store, int threads) {
  const auto with_session = [&](const ir::Model& model, const char* name, const auto& work) {
    // A full disk is an error, and no reason to write another model.
    const std::filesystem::path path = store.save(model);
    try {
      work(runtime::Session(path, {.threads = threads, .weights = runtime::Weights::mapped}, name));
    } catch (const Error& error) {
      throw Objection{error.what()};
    }
  };
  std::vector<Run> runs;
  with_session(spelled, "the float model",
               [&](const runtime::Session& session) { runs = run_trials(session, inputs_of(spelled)); });
  with_session(fused, "the fused model", [&](const runtime::Session& session) {
    for (const Run& run : runs) {
      const std::vector<Tensor> outputs = session.run(run.inputs).outputs;
      for (std::size_t index = 0; index < outputs.size(); ++index) {
        if (agree(run.outputs[index], outputs[index], run.trial)) continue;
        throw Objection{fmt::format("for {}, output {} would change", run.trial.name,
                                    quote(session.output_names()[index]))};
      }
    }
  });
}

Fusions fuse(ir::Model& model) try { return passes::fuse_decoder(model); } catch (const Error& error) {
  throw Objection{error.what()};
}

}  // namespace

Fusions fuse_checked(ir::Model& prepared, const published::Source& source, int threads,
                     std::vector<std::string>& warnings) try {
  if (source.contents().has_encoder) return {};
  ir::Model fused = prepared;
  const Fusions fusions = fuse(fused);
  if (fusions.attentions + fusions.rotary_embeddings + fusions.normalisations == 0) return {};

  const ir::VariantStore store(prepared);
  const std::span<const ir::Model> outlines = source.outlines();
  if (outlines.size() < 2) {
    compare(prepared, fused, store, threads);
  } else {
    for (std::size_t part = 0; part < outlines.size(); ++part) {
      compare(published::take_part(prepared, outlines, part), published::take_part(fused, outlines, part),
              store, threads);
    }
  }
  prepared = std::move(fused);
  return fusions;
} catch (const Objection& objection) {
  warnings.push_back("attention was not fused, so the model decodes more slowly: " + objection.text);
  return {};
}

}  // namespace bitgauge::pipeline
