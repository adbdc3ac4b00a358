#include "drivers/names.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "data/text.h"

namespace bitgauge::drivers {
namespace {

using Words = std::vector<std::string>;
using Marks = std::initializer_list<std::string_view>;

/// A word ends at punctuation, before a capital, and between letters and digits.
Words words_of(const std::string& name) {
  Words words;
  unsigned char last = ' ';
  for (const unsigned char letter : name) {
    const bool begins = std::isalnum(last) == 0 || (std::isdigit(last) == 0) != (std::isdigit(letter) == 0) ||
                        (std::islower(last) != 0 && std::isupper(letter) != 0);
    if (std::isalnum(letter) != 0)
      (begins ? words.emplace_back() : words.back()) += static_cast<char>(std::tolower(letter));
    last = letter;
  }
  return words;
}

bool is_among(const std::string& word, Marks marks) { return std::ranges::count(marks, word) > 0; }

bool says_when(const std::string& word) { return is_among(word, {"past", "present", "presents"}); }

/// The words that both names of a pair have.
Words stem_of(const std::string& name, Marks marks) {
  Words words = words_of(name);
  if (words.size() >= 3 && says_when(words[0]) && words[1] == "key" && words[2].starts_with("value"))
    words.erase(words.begin() + 1, words.begin() + 3);
  if (words.size() == 2 && is_among(words[0], {"h", "c"}) && words[1] == "0") words.pop_back();
  if (words.size() == 1 && is_among(words[0], {"hn", "cn"})) words[0].pop_back();
  std::erase_if(words, [&](const std::string& word) { return says_when(word) || is_among(word, marks); });
  return words;
}

}  // namespace

bool is_named_as_pair(const std::string& output, const std::string& input) {
  const Words stem = stem_of(input, {"i", "in", "init", "initial", "input", "old", "prev", "previous"});
  if (stem != stem_of(output, {"final", "n", "new", "next", "o", "out", "output", "updated"})) return false;
  // x_out is most often what the model makes of x.
  const Words said = words_of(output);
  if (words_of(input) == stem && !is_named_as_state(input) &&
      std::ranges::any_of(said,
                          [](const std::string& word) { return is_among(word, {"o", "out", "output"}); }))
    return false;
  // output_1 need have nothing to do with input_1.
  return is_named_as_cache(input) ||
         std::ranges::any_of(stem, [](const std::string& word) { return !data::letters_of(word).empty(); });
}

bool is_named_as_state(const std::string& name) {
  return std::ranges::any_of(words_of(name), [](const std::string& word) {
    return says_when(word) || is_among(word, {"cache", "cached", "caches", "processed", "state", "states"});
  });
}

bool is_named_as_cache(const std::string& name) { return std::ranges::any_of(words_of(name), says_when); }

}  // namespace bitgauge::drivers
