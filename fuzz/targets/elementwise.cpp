// The text of an elementwise function, as pickles and compiled graphs store it.
#include <numeric>

#include "bitgauge/error.h"
#include "elementwise/program.h"
#include "target.h"

namespace bitgauge::fuzz {
namespace {

void require_readable(const elementwise::Program& program) {
  bool same_signature = false;
  try {
    const elementwise::Program again = elementwise::from_text(elementwise::to_text(program));
    same_signature = again.arguments == program.arguments && again.result_count() == program.result_count();
  } catch (const Error& refusal) {
    require(false, refusal.what());
  }
  require(same_signature, "what is written can be read");
}

std::vector<int> first(int count) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

}  // namespace

void run(std::string_view bytes) {
  const elementwise::Program program = elementwise::from_text(bytes);
  require_readable(program);
  require_readable(
      elementwise::differentiate(program, first(program.argument_count()), first(program.result_count())));
}

}  // namespace bitgauge::fuzz
