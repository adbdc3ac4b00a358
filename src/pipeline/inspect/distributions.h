// A tensor's sketch as a picture, beside the range that was chosen from it.
#pragma once

#include <string>

#include "formats/parameters.h"
#include "observe/sketch.h"
#include "report/findings.h"

namespace bitgauge::pipeline {

/// `sketch` may be null.
report::TensorFinding describe_tensor(const std::string& name,
                                      const formats::ActivationParameters& parameters,
                                      const observe::Sketch* sketch);

}  // namespace bitgauge::pipeline
