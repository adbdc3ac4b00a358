// Running other models beside a float one, on the same samples.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/quantize.h"
#include "evaluate/alignment.h"
#include "evaluate/scorecard.h"
#include "evaluate/selection.h"
#include "runtime/chain.h"

namespace bitgauge::evaluation {

/// One model, or the parts that `published::join` makes one of.
using Files = std::vector<std::filesystem::path>;

/// What a check needs of the float model's graph.
struct Original {
  /// The model is tidy, and its constants are folded. Throws ValueError if `kinds` names no output of it.
  Original(const ir::Model& model, Files files, std::string name, OutputKinds kinds);

  Files files;
  /// In quotes.
  std::string name;
  Hints hints;
  OutputKinds kinds;
  Alignment alignment;
  std::int64_t bytes;
};

/// How many samples a check takes. It cuts no batch, so it may take a few more, and it stops short if the
/// unseen samples alone fail.
struct Effort {
  std::int64_t least = 0;
  /// It takes up to this many unseen samples, even beyond `least`.
  std::int64_t unseen = 0;
  /// While the verdict is in doubt, it goes on up to this many.
  std::int64_t most = 0;
  /// Whether it stops early for a model that is far from passing.
  bool gives_up = false;
  /// Unless 0, so many tokens of a decoder's prompts are as good as `least` samples.
  std::int64_t tokens = 0;
};

struct CheckOptions {
  Selection samples;
  Effort effort;
  Target target{};
  Budget budget;
  /// By sample index; may be empty.
  std::span<const std::int64_t> labels;
  int threads = 0;
  Progress progress;
  /// As in `Comparison`.
  bool size_was_chosen = false;
};

class Check {
 public:
  Check(Original original, CheckOptions options);

  /// `name` is what errors call the model. The result has no times.
  Comparison run(const Files& model, const std::string& name, std::string_view stage);
  /// Fills in the times and the batch, and warns of what cannot be judged or is slower.
  void finish(Comparison& comparison, const Files& model, const std::string& name,
              std::vector<std::string>& warnings);
  /// Frees the memory of both models, until they are needed again.
  void close();

  const Alignment& alignment() const { return original_.alignment; }
  const data::Driver* driver() const { return options_.samples.dataset.driver(); }
  /// Adds the inputs that a model needs to follow the float one.
  void align(data::Batch& batch);

  /// Those of the batches of the latest `run`. Every run takes them in the same order.
  const std::vector<double>& strains() const { return strains_; }
  /// These two are of the first `run`: a few of its batches, aligned and the worst first, and its figures.
  std::span<const data::Batch> worst_batches() const { return worst_; }
  const Scorecard& first_scorecard() const { return *first_scorecard_; }

 private:
  std::unique_ptr<runtime::Chain> open_chain(const Files& model, const runtime::SessionOptions& options,
                                             const std::string& name) const;
  const runtime::Chain& reference();
  /// How many inputs `align` adds.
  std::size_t led_inputs() const;
  void open(const Files& model, const std::string& name);
  void take_first_look();
  /// Aligns the batch too. The result lasts until the next call.
  std::span<const Tensor> expected(std::size_t number, data::Batch& batch);
  std::vector<Tensor> actual(const data::Batch& batch);
  void keep_if_worst(data::Batch& batch, double strain);
  /// Whether the model has outputs of strings or sequences.
  bool leaves_outputs_out() const;
  double metric(const Files& model) const;

  Original original_;
  CheckOptions options_;
  std::unique_ptr<runtime::Chain> reference_;
  bool repeats_ = true;
  std::unique_ptr<runtime::Chain> other_;
  Files other_files_;
  /// The outputs of one run of the float model, and the place of each among the other's.
  std::vector<std::string> step_outputs_;
  std::vector<std::size_t> counterparts_;
  std::unique_ptr<Meanings> meanings_;
  std::optional<double> float_metric_;

  /// The float model's outputs for the first batches, up to a fixed size. Only for those beyond does it run
  /// again.
  std::vector<std::vector<Tensor>> kept_;
  std::size_t bytes_seen_ = 0;
  std::vector<Tensor> latest_;

  std::vector<double> strains_;
  std::unique_ptr<Scorecard> first_scorecard_;
  std::vector<data::Batch> worst_;
  std::vector<double> worst_strains_;
};

}  // namespace bitgauge::evaluation
