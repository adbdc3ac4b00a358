#include "cli/job.h"
#include "core/fail.h"

namespace bitgauge::cli {

std::unique_ptr<pipeline::Ranks> join_mpi_job() {
  fail(
      "this build has no MPI; run `bitgauge calibrate --shard I/N` on each rank, then "
      "`bitgauge quantize --stats`");
}

}  // namespace bitgauge::cli
