#include <cerrno>
#include <cstdio>
#include <cstring>
#include <new>

#include "cli/arguments.h"
#include "cli/terminal.h"
#include "core/fail.h"
#include "report/report.h"

namespace bitgauge::cli {
namespace {

template <class Options, class Summary>
std::string summarise(Summary (*pipeline)(const Options&), Options options, bool json) {
  Terminal terminal;
  options.progress = std::bind_front(&Terminal::report, &terminal);
  const Summary summary = pipeline(options);
  return json ? report::to_json(summary) : report::to_text(summary);
}

int run(const Arguments& arguments) {
  if (const auto* exit = std::get_if<Exit>(&arguments.command)) return exit->status;
  const auto* quantizing = std::get_if<QuantizeOptions>(&arguments.command);
  const std::string text =
      quantizing != nullptr
          ? summarise(quantize, *quantizing, arguments.json)
          : summarise(evaluate, std::get<EvaluateOptions>(arguments.command), arguments.json);
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    fail("cannot print the summary: {}", std::strerror(errno));
  return 0;
}

int complain(std::string_view message, int status = 1) {
  std::fprintf(stderr, "bitgauge: %s\n", printable(message).c_str());
  return status;
}

}  // namespace
}  // namespace bitgauge::cli

int main(int argc, char** argv) {
  using namespace bitgauge::cli;
  try {
    return run(parse_arguments(argc, argv));
  } catch (const Interrupted& interruption) {
    return complain("interrupted; nothing was written", 128 + interruption.signal);
  } catch (const std::bad_alloc&) {
    return complain("out of memory; try a smaller --batch or --size");
  } catch (const std::exception& error) {
    return complain(error.what());
  }
}
