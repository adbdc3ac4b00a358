// What `quantize`, `calibrate` and `evaluate` found. docs/command.md describes each figure.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bitgauge/data.h"
#include "bitgauge/range.h"
#include "bitgauge/target.h"

namespace bitgauge {

using Milliseconds = std::chrono::duration<double, std::milli>;

struct FileSummary {
  std::filesystem::path path;
  /// For a model, with its external data.
  std::uintmax_t bytes = 0;
};

struct DataSummary {
  std::filesystem::path path;
  /// "images" or "arrays".
  std::string kind;
  std::int64_t samples = 0;
  std::int64_t available = 0;
  std::int64_t skipped_files = 0;
  std::string preprocessing;
};

/// The noise in one output. Its ratios are in decibels and stop at ±300, where 300 means no difference.
struct OutputNoise {
  struct Channel {
    int axis = 0;
    std::int64_t index = 0;
    double sqnr = 0;
  };

  std::string name;
  double sqnr = 0;
  std::optional<Channel> worst_channel;
  /// The mean over the samples of the cosine between their two outputs.
  std::optional<double> cosine;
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
};

/// A node that computes in float.
struct FloatNode {
  std::string name;
  std::string op_type;
  std::string reason;
  /// Whether its weights are stored as integers all the same.
  bool integer_weights = false;
};

/// How often each repair was kept.
struct Repairs {
  std::int64_t smoothed_tensors = 0;
  std::int64_t equalized_tensors = 0;
  std::int64_t corrected_biases = 0;
  std::int64_t narrowed_weights = 0;
  /// Whether the rescaled tensors were calibrated again. If not, their ranges are their extremes.
  bool second_pass = false;
};

struct BudgetSummary {
  /// Those that it was judged on; 0 if only a metric judged.
  std::int64_t samples = 0;
  /// How many variants of the model were run.
  std::int64_t trials = 0;
  /// Of the noisiest output.
  std::optional<double> sqnr;
  std::optional<double> drop;
  /// The names of layers, those that caused the most error first.
  std::vector<std::string> made_dynamic;
  std::vector<std::string> made_float;
};

struct QuantizeSummary {
  FileSummary float_model;
  FileSummary int8_model;
  DataSummary data;
  RangeMethod method = RangeMethod::mse;
  Target target = Target::portable;
  Mode mode = Mode::calibrated;
  Milliseconds calibration_time{};
  /// NaN and infinities that calibration skipped, by tensor.
  std::map<std::string, std::int64_t> non_finite;
  /// How many nodes of each operator type run on integers. For a CPU, ONNX Runtime's optimised graph tells.
  std::map<std::string, std::int64_t> integer_nodes;
  std::vector<FloatNode> float_nodes;
  Repairs repairs;
  std::optional<BudgetSummary> budget;
  std::optional<Comparison> comparison;
  std::vector<std::string> warnings;
  /// The recipe that was carried out, if one was given.
  std::filesystem::path recipe;
};

struct CalibrateSummary {
  FileSummary float_model;
  FileSummary statistics;
  /// `samples` counts this shard's.
  DataSummary data;
  Shard shard;
  std::int64_t tensors = 0;
  Milliseconds calibration_time{};
};

struct EvaluateSummary {
  FileSummary float_model;
  FileSummary int8_model;
  DataSummary data;
  Comparison comparison;
  std::vector<std::string> warnings;
};

}  // namespace bitgauge
