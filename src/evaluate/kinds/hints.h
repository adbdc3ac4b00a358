// What a model's graph says about its outputs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "data/padding.h"
#include "ir/model.h"

namespace bitgauge::evaluation {

struct Hint {
  /// The last thing that is done to the output, but for moving, shifting and scaling it.
  enum class Ending : std::uint8_t {
    other,
    layer,  ///< A layer with weights, or a mean over positions.
    sigmoid,
    normalisation,
    join,     ///< Parts are put side by side, in a model that decodes scores.
    ranking,  ///< The indices of a TopK.
  };

  Ending ending = Ending::other;
  /// As `ChannelOrder` has them.
  bool channels_first = false;
  bool channels_last = false;
  std::optional<data::Mask> mask;
  /// Whether the model goes on from the token that it chooses by this output.
  bool is_chosen_from = false;
};

/// By the name of the output.
using Hints = std::map<std::string, Hint>;

/// The model is tidy, and its constants are folded.
Hints find_hints(const ir::Model& model);

}  // namespace bitgauge::evaluation
