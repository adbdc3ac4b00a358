// The values of flags that have a syntax of their own. Each function throws ValueError, naming its flag.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bitgauge/data.h"
#include "bitgauge/profile.h"

namespace bitgauge::cli {

/// "224" or "480x640", or the sides as two words.
std::vector<std::int64_t> parse_size(const std::vector<std::string>& words);

/// "I/N".
Shard parse_shard(const std::string& text);

/// "NAME=KIND".
void add_output_kind(OutputKinds& kinds, const std::string& text);

/// "OUT=IN".
void add_state(StepOptions& steps, const std::string& text);

/// "NAME=VALUE", where the value is a number, true or false.
void add_constant(StepOptions& steps, const std::string& text);

/// "NAME=1x3x224x224", or the lengths alone. Commas may part them, and N stands for the batch.
void add_shape(ProfileOptions& options, const std::string& text);

}  // namespace bitgauge::cli
