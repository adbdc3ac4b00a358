// A library of its own, which the command loads only under a launcher. Merely loading MPI can take 0.4 s.
#include <mpi.h>

#include <chrono>
#include <limits>
#include <thread>

#include "calibrate/pass.h"
#include "cli/job.h"
#include "core/fail.h"

namespace bitgauge::cli {
namespace {

// MPI's default error handler ends the job, so no call here returns a failure.
class MpiRanks final : public pipeline::Ranks {
 public:
  MpiRanks() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    // Under a launcher that it does not understand, MPI makes each copy a job of its own.
    if (const std::optional<Launch> launch = find_launch();
        launch && std::to_string(size_) != launch->count) {
      MPI_Finalize();
      fail(
          "{0} says that {1} copies were started, but this build's MPI joins {2}, so they cannot share the "
          "work; start them with its own mpirun or with `srun --mpi=pmix`, use `bitgauge calibrate --shard "
          "I/N`, or unset {0} if each has a job of its own",
          launch->count_variable, launch->count, size_);
    }
  }

  Shard shard() const override { return {rank_, size_}; }

  void gather(const std::string& bytes, const Receive& receive, const Progress& progress) override {
    if (bytes.size() > std::numeric_limits<int>::max())
      fail("the statistics of rank {} are over 2 GB", rank_);
    if (rank_ != 0) {
      MPI_Send(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    } else {
      receive(0, bytes);
      for (int done = 1; done < size_; ++done) {
        const MPI_Status status =
            await_message([&] { calibration::announce(progress, "waiting for ranks", done, size_); });
        int length = 0;
        MPI_Get_count(&status, MPI_BYTE, &length);
        std::string message(length, 0);
        MPI_Recv(message.data(), length, MPI_BYTE, status.MPI_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        receive(status.MPI_SOURCE, message);
      }
    }
    MPI_Finalize();
  }

 private:
  /// Polls, because a blocking call would spin on a core and could not be interrupted.
  static MPI_Status await_message(const std::function<void()>& meanwhile) {
    while (true) {
      int arrived = 0;
      MPI_Status status;
      MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &arrived, &status);
      if (arrived != 0) return status;
      meanwhile();
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }

  int rank_ = 0;
  int size_ = 1;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] pipeline::Ranks* bitgauge_start_mpi() { return new MpiRanks(); }

}  // namespace bitgauge::cli
