// What a person at a terminal sees of a long run, and how they stop it.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string_view>

namespace bitgauge::cli {

/// Thrown from a progress report after SIGINT, SIGTERM or SIGHUP, so that scratch files are removed.
struct Interrupted : std::exception {
  explicit Interrupted(int signal) : signal(signal) {}
  int signal;
};

/// A progress bar on standard error, if that is a terminal. It erases itself when it ends.
class Terminal {
 public:
  Terminal();
  ~Terminal();

  void report(std::string_view stage, std::int64_t done, std::int64_t total);

 private:
  struct Bar;
  std::unique_ptr<Bar> bar_;
};

}  // namespace bitgauge::cli
