// Every decision about one model. docs/recipe.md describes each field.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bitgauge/error.h"
#include "bitgauge/target.h"
#include "core/fingerprint.h"
#include "core/names.h"
#include "core/range.h"
#include "formats/offsets.h"

namespace bitgauge {
namespace recipe {

/// The ladder that a layer steps down, from the fastest form to the most exact. A recipe calls it the format.
enum class Rung : std::uint8_t { static_ranges, dynamic_ranges, weights, floating };

/// A tensor is divided by a factor for each channel, and then has this range.
struct Rescaling {
  Range range;
  std::vector<float> factors;

  bool operator==(const Rescaling&) const = default;
};

struct Entry {
  /// Of a node in the prepared model.
  std::string name;
  std::string op_type;
  Rung rung = Rung::floating;
  /// These three are notes for people: why it has that rung, and the tensors whose ranges it uses.
  std::string reason;
  std::vector<std::string> reads;
  std::vector<std::string> gives;

  std::optional<Rescaling> input_rescaling;
  std::optional<Rescaling> output_rescaling;
  /// For each filter, the share of its largest weight that its range reaches. Empty for all of it.
  std::vector<float> weight_shares;
  /// For each input channel, before rescaling. Unless empty, the bias takes up the mean error of the weights.
  std::vector<float> input_means;
  /// What error-compensated rounding found, so that it need not see the data again.
  formats::Offsets compensation;

  bool operator==(const Entry&) const = default;
};

struct Recipe {
  Fingerprint model;
  Target target{};
  /// A node without an entry stays float, unless it is the bias or clamp of one that does not.
  std::vector<Entry> layers;
  /// By the name of the tensor, before any rescaling.
  std::map<std::string, Range> ranges;

  bool operator==(const Recipe&) const = default;
};

/// A recipe does not fit its model. The message names the entry, but not the file.
struct Mismatch : Error {
  using Error::Error;
};

}  // namespace recipe

template <>
inline constexpr auto names_of<recipe::Rung> =
    std::to_array<std::string_view>({"static", "dynamic", "weights", "float"});

}  // namespace bitgauge
