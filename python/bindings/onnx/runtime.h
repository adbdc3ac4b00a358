#pragma once

namespace bitgauge::python {

/// Tells the engine where the `onnxruntime` package is, if one is installed.
void offer_installed_runtime();

}  // namespace bitgauge::python
