#include "evaluate/sessions.h"

#include "ir/files.h"

namespace bitgauge::evaluation {

bool is_large(const ir::Model& model) {
  // A smaller one fits anywhere, and is timed as its users would run it.
  constexpr std::int64_t most_held_bytes = 1'000'000'000;
  return ir::bytes_of(model) > most_held_bytes;
}

}  // namespace bitgauge::evaluation
