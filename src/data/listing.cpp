#include "data/listing.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "core/fail.h"
#include "data/arrays/test_data_set.h"
#include "data/file.h"
#include "data/images/codecs/decoder.h"
#include "data/signatures.h"
#include "data/sound/decoder.h"
#include "data/text.h"

namespace bitgauge::data {
namespace {

namespace fs = std::filesystem;

using Kind = Listing::Kind;

std::optional<Kind> kind_of(const fs::path& path) {
  const std::string start = File(path).read_text(0, signature::longest);
  const std::string suffix = lower_case(path.extension().string());
  if (start.starts_with(signature::npy)) return Kind::arrays;
  // Text goes by its suffix, and first: a sentence may begin with "BM" or "ID3", and UTF-16 begins as MP3
  // does.
  if (suffix == ".txt" || suffix == ".jsonl" || suffix == ".csv" || suffix == ".tsv") return Kind::text;
  if (is_image(start, suffix)) return Kind::images;
  if (is_sound(start, suffix)) return Kind::sound;
  // An archive needs its suffix, since spreadsheets and PyTorch checkpoints are zip files too.
  if (suffix == ".npy" || suffix == ".npz" || is_test_input(path)) return Kind::arrays;
  return std::nullopt;
}

/// Labels, and the files of a tokenizer.
bool describes_others(const fs::path& text) {
  const std::string stem = lower_case(text.stem().string());
  return stem == "labels" || stem == "merges" || stem == "vocab";
}

bool contains(const fs::path& outer, const fs::path& inner) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

struct Found {
  std::map<Kind, std::vector<std::string>> names;
  /// Of any kind, or of none.
  std::int64_t files = 0;
  /// The first in alphabetical order.
  std::optional<fs::path> unsupported_sound;
};

Found walk(const fs::path& root) {
  Found found;
  const fs::path real_root = fs::canonical(root);
  std::set<fs::path> seen;
  // Links wait at the back, so that a folder that can be reached in two ways goes by its own name.
  std::deque<fs::path> pending{fs::path()};
  while (!pending.empty()) {
    const fs::path folder = std::move(pending.front());
    pending.pop_front();
    const fs::path real_folder = fs::canonical(root / folder);
    if (!seen.insert(real_folder).second) continue;

    std::vector<fs::directory_entry> entries(fs::directory_iterator(root / folder), {});
    std::ranges::sort(entries);
    for (const fs::directory_entry& entry : entries) {
      const fs::path name = folder / entry.path().filename();
      const bool hidden = entry.path().filename().string().starts_with('.');
      std::error_code broken_link;
      if (hidden || !entry.is_directory(broken_link)) {
        ++found.files;
        if (hidden || !entry.is_regular_file(broken_link)) continue;
        const std::optional<Kind> kind = kind_of(entry.path());
        if (kind && (kind != Kind::text || !describes_others(name)))
          found.names[*kind].push_back(name.generic_string());
        if (is_unsupported_sound(lower_case(name.extension().string())))
          found.unsupported_sound = std::min(found.unsupported_sound.value_or(name), name);
      } else if (!entry.is_symlink()) {
        pending.push_front(name);
      } else if (const fs::path target = fs::canonical(entry.path());
                 !contains(target, real_root) && !contains(target, real_folder)) {
        pending.push_back(name);
      }
    }
  }
  return found;
}

constexpr std::string_view known_files =
    "images, sound, text (.txt, .jsonl, .csv, .tsv) or arrays (.npy, .npz)";

Listing list_folder(const fs::path& path, bool takes_tokens) {
  Found found = walk(path);
  if (found.files == 0) fail("the folder {} is empty: it holds no samples", quote(path.string()));
  if (found.unsupported_sound && found.names.size() == (takes_tokens ? 0 : found.names.count(Kind::text))) {
    refuse_unsupported_sound(path / *found.unsupported_sound);
  }
  if (found.names.empty()) {
    fail("the folder {} holds no {}, only {} hidden or of other kinds", quote(path.string()), known_files,
         found.files);
  }
  if (!takes_tokens && found.names.size() > 1) found.names.erase(Kind::text);
  // A tie goes to the earlier kind, so that an array beside its notes.txt is the data.
  auto& [kind, names] =
      *std::ranges::max_element(found.names, {}, [](const auto& entry) { return entry.second.size(); });
  Listing listing{.kind = kind, .is_folder = true, .folder = path, .names = std::move(names)};
  listing.skipped = found.files - std::ssize(listing.names);
  if (kind == Kind::images || kind == Kind::sound) {
    std::ranges::sort(listing.names);
  } else {
    // Labels go by position, so batch_2 must precede batch_10, as it did in the loop that saved them.
    std::ranges::sort(listing.names, [](const std::string& left, const std::string& right) {
      return ::strverscmp(left.c_str(), right.c_str()) < 0;
    });
  }
  return listing;
}

}  // namespace

std::vector<fs::path> Listing::paths() const {
  std::vector<fs::path> result;
  result.reserve(names.size());
  for (const std::string& name : names) result.push_back(folder / name);
  return result;
}

Listing list_samples(const fs::path& path, bool takes_tokens) {
  try {
    if (fs::is_directory(path)) return list_folder(path, takes_tokens);
  } catch (const fs::filesystem_error& error) {
    fail("cannot read {}: {}", quote(error.path1().string()), error.code().message());
  }
  std::optional<Kind> kind = kind_of(path);
  if (!kind && File(path).read_text(0, signature::longest).starts_with(signature::zip)) kind = Kind::arrays;
  // In a folder, a .json file is far more often a configuration than samples.
  if (!kind && lower_case(path.extension().string()) == ".json") kind = Kind::text;
  if (!kind && is_unsupported_sound(lower_case(path.extension().string()))) refuse_unsupported_sound(path);
  if (!kind) fail("{} is not a file of {}, nor a folder of those", quote(path.string()), known_files);
  return {.kind = *kind, .folder = path.parent_path(), .names = {path.filename().string()}};
}

}  // namespace bitgauge::data
