// Models on the Hugging Face Hub.
#pragma once

#include <filesystem>
#include <functional>

namespace bitgauge::published {

/// Whether it has the form OWNER/NAME, and cannot be a path that is merely mistyped.
bool is_hub_name(const std::filesystem::path& given);

/// Fetches what `sort_out` wants of a repository into the Hub's own cache, and returns the folder there.
/// `waiting` is called several times a second, and may throw.
std::filesystem::path download(const std::string& name, const std::function<void()>& waiting);

/// Tells how to get the ONNX files that `name`, a folder or a repository, lacks.
[[noreturn]] void ask_for_export(const std::string& name);

}  // namespace bitgauge::published
