#include <cstddef>
#include <cstdint>

#include "bitgauge/error.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    bitgauge::fuzz::run({reinterpret_cast<const char*>(data), size});
  } catch (const bitgauge::Error& refusal) {
    bitgauge::fuzz::require(*refusal.what() != '\0', "a refusal gives its cause");
  }
  return 0;
}
