// Hugging Face's Python libraries, run in a process of their own.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "bitgauge/tensor.h"
#include "data/hub/python.h"

namespace bitgauge::data::hub {

struct Reply {
  nlohmann::json json = nlohmann::json::object();
  std::map<std::string, Tensor, std::less<>> arrays;
};

/// A Python process that runs worker.py. It ends with this object, or with our process.
class Worker {
 public:
  /// Returns without waiting for Python to be ready. Throws Error if there is no Python.
  Worker();
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Calls the Python function that `request["call"]` names. It gets `arrays` by position, and the
  /// other keys as keywords. What it raises becomes an Error of one line, to which the caller adds what it
  /// was doing. Any thread may ask, and waits for its turn.
  Reply ask(const nlohmann::json& request, std::span<const Tensor> arrays = {});

 private:
  void send(std::span<const std::byte> bytes);
  void receive(std::span<std::byte> bytes);
  [[noreturn]] void report_end();

  std::mutex mutex_;
  std::string python_;
  int socket_ = -1;
  /// 0 once it has been waited for, and `status_` says how it ended.
  pid_t child_ = 0;
  int status_ = 0;
};

}  // namespace bitgauge::data::hub
