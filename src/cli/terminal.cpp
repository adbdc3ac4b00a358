#include "cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <sstream>

namespace bitgauge::cli {
namespace {

std::atomic<int> received_signal = 0;

void catch_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { received_signal = signal; };
  // The handler serves once, so a second Ctrl-C ends a step that is slow to report.
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  // Under nohup, a hang-up stays ignored.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
  // Past a limit on file size, let the write fail with its reason.
  std::signal(SIGXFSZ, SIG_IGN);
}

void show(std::string_view line) { std::cerr << '\r' << line << "\x1b[K" << std::flush; }

}  // namespace

struct Terminal::Bar {
  using Clock = std::chrono::steady_clock;

  std::string stage;
  Clock::time_point started;
  Clock::time_point drawn;

  void draw(std::string_view current, std::int64_t done, std::int64_t total) {
    const auto now = Clock::now();
    if (current != stage) {
      stage = current;
      started = now;
    } else if (now - drawn < std::chrono::milliseconds(100) && done < total) {
      return;
    }
    drawn = now;
    if (total == 0) return show(stage + "...");

    const double seconds = std::chrono::duration<double>(now - started).count();
    const std::string left = done > 0 ? fmt::format(", {:.0f} s left", seconds * (total - done) / done) : "";
    // The library pads to the width of standard output, which may be a pipe, so it draws into a string.
    std::ostringstream text;
    namespace option = indicators::option;
    indicators::ProgressBar bar(option::Stream{text}, option::BarWidth{24}, option::MaxProgress{total + 1},
                                option::PrefixText{stage + " "},
                                option::PostfixText{fmt::format("{}/{}{}", done, total, left)});
    bar.set_progress(done);
    const std::string line = text.str();
    show(std::string_view(line).substr(0, line.find_last_not_of(" \r") + 1));
  }
};

Terminal::Terminal() : bar_(isatty(STDERR_FILENO) != 0 ? std::make_unique<Bar>() : nullptr) {
  catch_signals();
}

Terminal::~Terminal() {
  if (bar_) show("");
}

void Terminal::report(std::string_view stage, std::int64_t done, std::int64_t total) {
  if (received_signal != 0) throw Interrupted(received_signal);
  if (bar_) bar_->draw(stage, done, total);
}

}  // namespace bitgauge::cli
