// What the usual names of inputs and outputs tell.
#pragma once

#include <string>

namespace bitgauge::drivers {

/// Whether the two are named as one tensor is before and after a step: present.0.key and
/// past_key_values.0.key, stateN and state, hn and h0, or r1o and r1i.
bool is_named_as_pair(const std::string& output, const std::string& input);

/// Whether a word such as "state" or "cache" is in it.
bool is_named_as_state(const std::string& name);

/// Whether it is named as the keys or values that attention keeps, which grow with each step.
bool is_named_as_cache(const std::string& name);

}  // namespace bitgauge::drivers
