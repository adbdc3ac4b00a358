#include <dlfcn.h>

#include "cli/job.h"
#include "core/fail.h"

namespace bitgauge::cli {

std::unique_ptr<pipeline::Ranks> join_mpi_job() {
  void* const module = dlopen(BITGAUGE_MPI_MODULE, RTLD_NOW | RTLD_GLOBAL);
  void* const start = module != nullptr ? dlsym(module, "bitgauge_start_mpi") : nullptr;
  if (start == nullptr) fail("MPI cannot be loaded: {}", printable(dlerror()));
  return std::unique_ptr<pipeline::Ranks>(reinterpret_cast<pipeline::Ranks* (*)()>(start)());
}

}  // namespace bitgauge::cli
