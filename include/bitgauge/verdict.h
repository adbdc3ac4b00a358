// How far a model is from its float original, and whether that is near enough. docs/reference/verdict.md
// describes each figure.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace bitgauge {

using Milliseconds = std::chrono::duration<double, std::milli>;

/// What an output means, which decides how it is judged.
enum class OutputKind : std::uint8_t {
  classes,     ///< Scores of classes, once for each sample.
  tokens,      ///< The same at each position of a sequence.
  embeddings,  ///< Vectors whose direction matters.
  detections,  ///< Boxes with scores, in one output or in several.
  mask,
  image,
  sound,   ///< A waveform.
  signal,  ///< Any other numbers.
  labels,  ///< Integers that are either right or wrong.
  ignored,
};

/// By the name of the output. The kinds of the others are told from the graph and the values.
using OutputKinds = std::map<std::string, OutputKind>;

enum class Quantity : std::uint8_t {
  divergence,
  worst_divergence,
  agreement,
  cosine,
  worst_cosine,
  boxes_found,
  boxes_genuine,
  sqnr,
  worst_sample,
  worst_channel,
  non_finite,
  other_shape,
  drop,
};

/// One figure of a verdict.
struct Measure {
  struct Interval {
    double low = 0;
    double high = 0;
  };

  /// Whether the bar is the most that the value may be. If not, it is the least.
  bool is_error() const {
    using enum Quantity;
    return quantity == divergence || quantity == worst_divergence || quantity == non_finite ||
           quantity == other_shape || quantity == drop;
  }
  bool admits(double figure) const { return !bar || (is_error() ? figure <= *bar : figure >= *bar); }
  bool passed() const { return admits(value); }

  Quantity quantity{};
  double value = 0;
  /// None for a figure that is only reported.
  std::optional<double> bar;
  /// Where the value for all samples like these lies, with a confidence of 95%.
  std::optional<Interval> interval;
};

/// The error in one output. Its ratios are in decibels and stop at ±300, where 300 means no difference.
struct OutputNoise {
  struct Channel {
    int axis = 0;
    std::int64_t index = 0;
    double sqnr = 0;
  };
  struct Sample {
    /// Its position in the data.
    std::int64_t index = 0;
    std::string file;
  };

  std::string name;
  /// About the mean, and with every sample counting alike.
  double sqnr = 0;
  std::optional<Channel> worst_channel;
  /// The mean over the samples of the cosine between their two outputs.
  std::optional<double> cosine;
  OutputKind kind = OutputKind::signal;
  /// The one that fits the kind comes first. Of the outputs that hold detections together, one has them all.
  std::vector<Measure> measures;
  std::optional<Sample> worst_sample;
};

/// How well a decoder predicts the next token.
struct TokenFigures {
  std::int64_t tokens = 0;
  /// Both are means over those tokens.
  double divergence = 0;
  double agreement = 0;
  /// Of the text that was read, or that the float model wrote.
  double float_perplexity = 0;
  double int8_perplexity = 0;
};

/// Two models run on the same samples.
struct Comparison {
  std::int64_t samples = 0;
  /// The median time of one run on `batch` samples, on this host.
  std::int64_t batch = 0;
  Milliseconds float_time{};
  Milliseconds int8_time{};
  /// Whether the error was measured in float arithmetic, because this host is not the model's target.
  bool simulated = false;
  std::vector<OutputNoise> outputs;
  /// Shares from 0 to 1, for a model that scores classes, once or at each position. The accuracies need
  /// labels.
  std::optional<double> top1_agreement;
  std::optional<double> float_accuracy;
  std::optional<double> int8_accuracy;
  /// How many of the samples calibration did not see; none where that is not known.
  std::optional<std::int64_t> unseen_samples;
  /// What `Budget::max_drop` limits.
  std::optional<Measure> drop;
  /// For a decoder: the tokens that it read in one run, and those that it read one by one, on its cache.
  std::optional<TokenFigures> prompt;
  std::optional<TokenFigures> steps;
  /// Whether the user chose the model's size. The bars then only tell a working model from a broken one.
  bool size_was_chosen = false;
  /// False if the times are not those that users would see: the target is another runtime than the one that
  /// gave them, or TMPDIR lacked the room to run a large float model at its full speed.
  bool timed_on_target = true;
  bool lacked_room_to_time = false;
};

struct Verdict {
  /// A model is unchecked if it was not run, or if none of its outputs could be compared.
  enum class Status : std::uint8_t { passed, failed, unchecked };

  Status status = Status::unchecked;
  /// Whether more samples of the same kind are unlikely to change the status.
  bool certain = false;
};

}  // namespace bitgauge
