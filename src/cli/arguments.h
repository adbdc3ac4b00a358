#pragma once

#include <variant>

#include "bitgauge/quantize.h"

namespace bitgauge::cli {

/// The command line asked for help or was wrong, and that has been printed.
struct Exit {
  int status = 0;
};

struct Arguments {
  std::variant<Exit, QuantizeOptions, CalibrateOptions, EvaluateOptions> command;
  bool json = false;
};

Arguments parse_arguments(int argc, char** argv);

}  // namespace bitgauge::cli
