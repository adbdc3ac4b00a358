#include "data/configuration.h"

#include "core/fail.h"
#include "data/file.h"
#include "data/size_limits.h"

namespace bitgauge::data {

using nlohmann::json;

std::optional<json> read_configuration(const std::filesystem::path& path) {
  std::error_code absent;
  // A link that leads nowhere counts, so that it gets an error.
  if (!std::filesystem::exists(std::filesystem::symlink_status(path, absent))) return std::nullopt;
  const std::string name = quote(path.string());
  const std::string text = read_file(path, limits::configuration_bytes, "a configuration");
  if (text.empty()) fail("{} is empty", name);
  const auto check_depth = [&](int depth, json::parse_event_t, const json&) {
    if (depth > limits::configuration_depth)
      fail("{} is nested more than {} levels deep", name, limits::configuration_depth);
    return true;
  };
  try {
    json object = json::parse(text, check_depth);
    if (!object.is_object()) fail("{} is not a JSON object", name);
    return object;
  } catch (const json::parse_error& error) {
    fail("{} is not valid JSON in UTF-8, from byte {} on", name, error.byte);
  } catch (const json::out_of_range&) {
    fail("{} holds a number that is too large", name);
  }
}

}  // namespace bitgauge::data
