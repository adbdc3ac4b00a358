#include "drivers/settings.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "data/configuration.h"

namespace bitgauge::drivers {
namespace {

using Integers = std::vector<std::int64_t>;
using nlohmann::json;

/// The files that transformers and onnxruntime-genai keep, in the order in which they count.
class Settings {
 public:
  explicit Settings(const std::filesystem::path& folder) {
    for (const char* name : {"generation_config.json", "config.json", "genai_config.json"}) {
      if (std::optional<json> file = data::read_configuration(folder / name))
        files_.push_back(std::move(*file));
    }
  }

  /// The integers that the first setting of this name is or holds.
  Integers find(const std::string& name) const {
    for (const json& file : files_) {
      for (const char* section : {"/", "/decoder/", "/model/", "/model/decoder/"}) {
        const json::json_pointer path(section + name);
        Integers found;
        for (const json& each : file.contains(path) ? file.at(path) : json()) {
          if (each.is_number_integer()) found.push_back(each);
        }
        if (!found.empty()) return found;
      }
    }
    return {};
  }

  std::optional<std::int64_t> first(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (const Integers found = find(name); !found.empty()) return found[0];
    }
    return std::nullopt;
  }

  std::optional<std::int64_t> room() const {
    return first({"max_target_positions", "max_position_embeddings", "context_length", "n_positions"});
  }

  bool is_of_type(const char* type) const {
    return std::ranges::any_of(files_, [&](const json& file) {
      const json::json_pointer nested("/model/type");
      return file.value("model_type", json()) == type || (file.contains(nested) && file.at(nested) == type);
    });
  }

 private:
  std::vector<json> files_;
};

/// Older exports of Whisper, and onnxruntime-genai's, name its special tokens only in the tokenizer.
std::optional<Prompt> whisper_prompt(const std::filesystem::path& configuration) {
  std::map<std::string, std::int64_t> ids;
  for (const json& token : data::read_configuration(configuration / "tokenizer.json")
                               .value_or(json::object())
                               .value("added_tokens", json())) {
    if (token.contains("id") && token["id"].is_number_integer() && token.value("content", json()).is_string())
      ids[token["content"]] = token["id"];
  }
  if (!ids.contains("<|startoftranscript|>") || !ids.contains("<|notimestamps|>")) return std::nullopt;
  const std::int64_t start = ids["<|startoftranscript|>"];
  Prompt prompt{.tokens = {start, ids["<|notimestamps|>"]}};
  // The models for English alone have one token fewer, and take no language and no task.
  constexpr std::int64_t english_start = 50'257;
  if (start == english_start) return prompt;
  for (const auto& [name, id] : ids) {
    if (id > start && id < ids.at("<|notimestamps|>") && name.size() <= std::string_view("<|yue|>").size())
      prompt.languages.push_back(id);
  }
  prompt.tokens.insert(prompt.tokens.begin() + 1, {start + 1, ids["<|transcribe|>"]});
  return prompt;
}

}  // namespace

Prompt read_prompt(const std::filesystem::path& configuration) {
  const Settings settings(configuration);
  Prompt prompt{.languages = settings.find("lang_to_id"),
                .ends = settings.find("eos_token_id"),
                .room = settings.room()};
  if (settings.find("no_timestamps_token_id").empty() && settings.is_of_type("whisper")) {
    const std::optional<Prompt> own = whisper_prompt(configuration);
    if (!own)
      fail(
          "Whisper's first tokens are not known: {} needs the model's generation_config.json or "
          "tokenizer.json",
          quote(configuration.string()));
    return {own->tokens, own->languages, prompt.ends, prompt.room};
  }
  const auto add = [&](std::initializer_list<const char*> names) {
    if (const std::optional<std::int64_t> token = settings.first(names)) prompt.tokens.push_back(*token);
  };
  add({"decoder_start_token_id", "bos_token_id"});
  if (prompt.tokens.empty()) {
    fail(
        "the decoder's first token is not known: {} has no generation_config.json or config.json with a "
        "decoder_start_token_id",
        quote(configuration.string()));
  }
  if (!prompt.languages.empty()) {
    prompt.tokens.push_back(prompt.languages[0]);
    add({"task_to_id/transcribe"});
  }
  add({"no_timestamps_token_id", "forced_bos_token_id"});
  return prompt;
}

std::optional<std::int64_t> read_room(const std::filesystem::path& configuration) {
  return Settings(configuration).room();
}

std::optional<std::int64_t> read_head_size(const std::filesystem::path& configuration) {
  return Settings(configuration).first({"head_size", "head_dim"});
}

}  // namespace bitgauge::drivers
