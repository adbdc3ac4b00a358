#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

namespace bitgauge::data {

/// Makes items 0, 1, 2... on worker threads and hands them over in that order, with at most `depth` made or
/// in the making. The sequence ends where `make` returns nothing. An exception takes its item's place, so
/// what the caller sees does not depend on the number of workers.
template <class Item>
class ReadAhead {
 public:
  using Make = std::function<std::optional<Item>(std::int64_t index)>;

  /// With no workers, `next` makes each item. With one, the calls to `make` come in order.
  ReadAhead(int workers, std::int64_t depth, Make make) : make_(std::move(make)), slots_(depth) {
    for (int i = 0; i < workers; ++i) {
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  }

  ~ReadAhead() {
    for (std::jthread& worker : workers_) worker.request_stop();
  }

  std::optional<Item> next() {
    if (finished_) return std::nullopt;
    Result result = workers_.empty() ? attempt(taken_++) : take();
    finished_ = !result.item;
    if (result.error) std::rethrow_exception(result.error);
    return std::move(result.item);
  }

 private:
  struct Result {
    std::optional<Item> item;
    std::exception_ptr error;
    bool ready = false;
  };

  Result attempt(std::int64_t index) {
    try {
      return {.item = make_(index), .ready = true};
    } catch (...) {
      return {.error = std::current_exception(), .ready = true};
    }
  }

  Result take() {
    std::unique_lock lock(mutex_);
    Result& slot = slots_[taken_ % slots_.size()];
    filled_.wait(lock, [&] { return slot.ready; });
    ++taken_;
    emptied_.notify_one();
    return std::exchange(slot, {});
  }

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (true) {
      emptied_.wait(lock, stop, [&] { return ended_ || claimed_ < taken_ + std::ssize(slots_); });
      if (ended_ || stop.stop_requested()) return;
      const std::int64_t index = claimed_++;
      lock.unlock();
      Result result = attempt(index);
      lock.lock();
      if (!result.item) ended_ = true;
      slots_[index % slots_.size()] = std::move(result);
      if (index == taken_) filled_.notify_one();
    }
  }

  Make make_;
  bool finished_ = false;  // The caller has been handed the end.

  std::mutex mutex_;
  std::condition_variable filled_;
  std::condition_variable_any emptied_;
  std::vector<Result> slots_;
  std::int64_t claimed_ = 0;
  std::int64_t taken_ = 0;
  bool ended_ = false;  // A worker has met the end.

  std::vector<std::jthread> workers_;  // Last, so that they are joined first.
};

}  // namespace bitgauge::data
