#include "data/images/settings.h"

#include <cmath>
#include <limits>

#include "core/fail.h"
#include "data/configuration.h"
#include "data/size_limits.h"

namespace bitgauge::data {
namespace {

using nlohmann::json;

[[noreturn]] void refuse(const std::string& key, std::string_view wanted) {
  fail("{} must be {}", quote(key), wanted);
}

}  // namespace

Settings::Settings(json object) : object_(std::move(object)) {
  if (!object_.is_object()) fail("it is not a JSON object");
}

std::optional<Settings> Settings::read(const std::filesystem::path& path) {
  std::optional<json> object = read_configuration(path);
  return object ? std::optional(Settings(std::move(*object))) : std::nullopt;
}

void Settings::fill_in(std::string_view defaults) {
  const json values = json::parse(defaults);
  for (const auto& [key, value] : values.items()) object_.emplace(key, value);
}

const json& Settings::operator[](const std::string& key) const {
  static const json null;
  const auto found = object_.find(key);
  return found == object_.end() ? null : *found;
}

Settings Settings::section(const std::string& key) const {
  if (!(*this)[key].is_object()) refuse(key, "an object");
  return Settings((*this)[key]);
}

bool Settings::is_on(const std::string& key) const {
  if (has(key) && !(*this)[key].is_boolean()) refuse(key, "true or false");
  return (*this)[key] == true;
}

std::string Settings::text(const std::string& key) const {
  if (!has(key)) return {};
  if (!(*this)[key].is_string()) refuse(key, "a string");
  return (*this)[key];
}

double Settings::positive(const std::string& key) const {
  if (!(*this)[key].is_number() || (*this)[key] <= 0) refuse(key, "a number above 0");
  return (*this)[key];
}

std::vector<float> Settings::numbers(const std::string& key) const {
  constexpr std::string_view wanted = "a number or a list of numbers";
  std::vector<float> values;
  if ((*this)[key].is_object()) refuse(key, wanted);
  for (const json& value : (*this)[key]) {  // A lone number is a range of itself.
    if (!value.is_number() || std::abs(value.get<double>()) > std::numeric_limits<float>::max())
      refuse(key, wanted);
    values.push_back(value.get<float>());
  }
  if (values.empty()) refuse(key, wanted);
  return values;
}

std::vector<std::int64_t> Settings::sides(const std::string& key) const {
  std::vector<std::int64_t> values;
  for (const float value : numbers(key)) {
    if (value < 1 || value > limits::image_side || value != std::floor(value))
      refuse(key, fmt::format("in whole pixels, from 1 to {}", limits::image_side));
    values.push_back(static_cast<std::int64_t>(value));
  }
  return values;
}

std::int64_t Settings::side(const std::string& key) const {
  if (!(*this)[key].is_number()) refuse(key, "a number");
  return sides(key).front();
}

}  // namespace bitgauge::data
