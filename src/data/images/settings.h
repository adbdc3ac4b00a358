// The keys of a JSON object, with errors that name the key and what it should hold.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

namespace bitgauge::data {

/// Its errors are causes: they do not name the file. A key whose value is null counts as absent.
class Settings {
 public:
  explicit Settings(nlohmann::json object);
  /// Nothing if there is no such file.
  static std::optional<Settings> read(const std::filesystem::path& path);

  const nlohmann::json& object() const { return object_; }
  /// Gives the keys that are left out the values in the JSON text `defaults`. A null stays.
  void fill_in(std::string_view defaults);
  void erase(const std::string& key) { object_.erase(key); }

  bool has(const std::string& key) const { return !(*this)[key].is_null(); }
  const nlohmann::json& operator[](const std::string& key) const;
  Settings section(const std::string& key) const;
  /// False or empty for an absent key.
  bool is_on(const std::string& key) const;
  std::string text(const std::string& key) const;
  double positive(const std::string& key) const;
  /// A list, or one number.
  std::vector<float> numbers(const std::string& key) const;
  /// The same, of lengths in pixels.
  std::vector<std::int64_t> sides(const std::string& key) const;
  std::int64_t side(const std::string& key) const;

 private:
  nlohmann::json object_;
};

}  // namespace bitgauge::data
