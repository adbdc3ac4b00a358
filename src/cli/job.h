// MPI belongs to the command alone, so that neither the library nor the Python package links it.
#pragma once

#include <memory>

#include "quantize/ranks.h"

namespace bitgauge::cli {

/// Joins the job of the launcher that started this process. Throws in a build without MPI.
std::unique_ptr<pipeline::Ranks> join_mpi_job();

}  // namespace bitgauge::cli
