#include "plan/exclusions.h"

#include <fnmatch.h>

namespace bitgauge::plan {

bool is_pattern(const std::string& word) { return word.find_first_of("*?") != std::string::npos; }

std::set<std::string> nodes_matching(const ir::Model& model, const std::string& word) {
  // Exporters put brackets in names, so those stand for themselves.
  std::string pattern;
  for (const char letter : word)
    pattern += letter == '[' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  const bool has_wildcards = is_pattern(word);
  const auto fits = [&](const std::string& name) {
    return name == word || (has_wildcards && !name.empty() && fnmatch(pattern.c_str(), name.c_str(), 0) == 0);
  };
  std::set<std::string> names;
  for (const ir::Node* node : model.nodes()) {
    if (fits(node->name) || fits(node->given_name) || fits(node->op_type)) names.insert(node->name);
  }
  return names;
}

}  // namespace bitgauge::plan
