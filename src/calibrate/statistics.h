// What calibration gathers, and the merging of it across shards.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/summary.h"
#include "core/fingerprint.h"
#include "observe/channels.h"
#include "observe/sketch.h"

namespace bitgauge::calibration {

Fingerprint fingerprint_model(std::span<const std::filesystem::path> files);
/// Reads every file's size, but the content of only a few, since there may be millions.
Fingerprint fingerprint_data(std::span<const std::filesystem::path> files);

using Sketches = std::map<std::string, observe::Sketch>;

/// By the name of the tensor.
struct Observations {
  Sketches sketches;
  std::map<std::string, observe::ChannelTotals> channels;
};

struct Statistics {
  /// What messages call them: a quoted path, or a rank. It is not stored.
  std::string origin;
  Fingerprint model;
  Fingerprint dataset;
  /// Of the whole pass.
  DataSummary data;
  /// 0 for the default.
  std::int64_t batch = 0;
  Shard shard;
  /// Those that were held out included.
  std::int64_t shard_samples = 0;
  Observations observations;
  /// Of the batches that a check would want for itself. They are then not among the `observations`.
  std::optional<Observations> held_out;
};

/// Adds up statistics one at a time, in any order, and refuses those that do not belong together.
class StatisticsMerger {
 public:
  StatisticsMerger(Fingerprint model, std::string model_name)
      : model_(model), model_name_(std::move(model_name)) {}

  void add(Statistics part);
  Fingerprint model() const { return model_; }
  Observations& observations() { return observations_; }
  /// Whether every part has kept its `held_out` batches apart.
  bool has_held_out() const { return all_hold_out_; }
  /// Adds those to the `observations`, after the last part.
  void take_in_held_out();
  /// Whether any part is of this data.
  bool has_seen(Fingerprint dataset) const;
  /// If the parts are all the shards of one pass over this data and nothing else, how many samples it took.
  std::optional<std::int64_t> whole_pass(Fingerprint dataset) const;
  /// Describes all that was added, and warns of missing shards.
  DataSummary summary(std::vector<std::string>& warnings) const;

 private:
  Fingerprint model_;
  std::string model_name_;
  Observations observations_;
  std::optional<Observations> held_out_;
  bool all_hold_out_ = true;
  std::vector<Statistics> parts_;  // Without their observations.
};

}  // namespace bitgauge::calibration
