// MPI belongs to the command alone, so that neither the library nor the Python package links it.
#pragma once

#include <cstdlib>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "pipeline/ranks.h"

namespace bitgauge::cli {

/// What a launcher tells each copy of the command that it starts.
struct Launch {
  const char* count_variable;
  const char* count;
  const char* rank;
};

/// Nothing unless a launcher started more than one copy.
inline std::optional<Launch> find_launch() {
  // An MPI launcher comes first, since it may itself use srun. A batch script has SLURM_NTASKS too, but runs
  // once.
  for (const auto& [size, rank] : {std::pair{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                   {"PMI_SIZE", "PMI_RANK"},
                                   {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}}) {
    const Launch launch{size, std::getenv(size), std::getenv(rank)};
    if (launch.count == nullptr || launch.rank == nullptr) continue;
    // In the shell of `srun --pty`, only the first task takes commands.
    const bool typed =
        std::string_view(size).starts_with("SLURM") && std::getenv("SLURM_PTY_PORT") != nullptr;
    if (typed || std::string_view(launch.count) == "1") break;
    return launch;
  }
  return std::nullopt;
}

/// Joins the job of the launcher that started this process. Throws in a build without MPI, and if this
/// build's MPI does not understand that launcher.
std::unique_ptr<pipeline::Ranks> join_mpi_job();

}  // namespace bitgauge::cli
