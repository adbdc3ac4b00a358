// Which of a tokenizer's results each input of a model takes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "bitgauge/data.h"
#include "core/input_spec.h"

namespace bitgauge::data {

struct TokenInputs {
  /// Throws for an input that text cannot fill.
  TokenInputs(std::span<const InputSpec> inputs, const DataOptions& options);

  std::vector<InputSpec> specs;
  /// For each input: "input_ids", "attention_mask", "token_type_ids" or "position_ids".
  std::vector<std::string_view> roles;
  std::optional<std::int64_t> fixed_batch;
  std::optional<std::int64_t> fixed_length;
};

}  // namespace bitgauge::data
