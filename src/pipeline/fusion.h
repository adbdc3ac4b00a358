#pragma once

#include <string>
#include <vector>

#include "bitgauge/summary.h"
#include "ir/model.h"
#include "published/source.h"

namespace bitgauge::pipeline {

/// Fuses a decoder's attention, rotary embeddings and normalisations, if it then gives the same outputs on
/// made-up tokens. Otherwise it stays as it was, and a warning says why. `prepared` came from
/// `source.load()`, and pointers into it become invalid. A model with an encoder is left alone.
Fusions fuse_checked(ir::Model& prepared, const published::Source& source, int threads,
                     std::vector<std::string>& warnings);

}  // namespace bitgauge::pipeline
