#pragma once

#include <onnx/defs/parser.h>

#include <optional>
#include <string>
#include <string_view>

namespace bitgauge::fuzz {

/// An input is a model file, or ONNX's textual syntax, in which people can read the kept ones.
inline std::optional<onnx::ModelProto> model_from_text(std::string_view bytes) {
  onnx::ModelProto model;
  if (!bytes.starts_with("<ir_version") || !onnx::OnnxParser::Parse(model, std::string(bytes).c_str()).IsOK())
    return std::nullopt;
  return model;
}

}  // namespace bitgauge::fuzz
