#include "data/listing.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <set>

#include "core/fail.h"
#include "data/file.h"
#include "data/signatures.h"
#include "data/text.h"

namespace bitgauge::data {
namespace {

namespace fs = std::filesystem;

enum class Content { image, array, other };

Content content_of(const fs::path& path) {
  const std::string start = File(path).read_text(0, signature::longest);
  if (start.starts_with(signature::jpeg) || start.starts_with(signature::png)) return Content::image;
  // An archive needs its suffix, since spreadsheets and PyTorch checkpoints are zip files too.
  const std::string suffix = lower_case(path.extension().string());
  if (start.starts_with(signature::npy) || suffix == ".npy" || suffix == ".npz") return Content::array;
  // An image that ends inside its signature is truncated, not stray.
  const bool cut_short = signature::jpeg.starts_with(start) || signature::png.starts_with(start);
  const bool named_as_image = suffix == ".jpg" || suffix == ".jpeg" || suffix == ".png";
  return cut_short && named_as_image ? Content::image : Content::other;
}

bool contains(const fs::path& outer, const fs::path& inner) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

struct Found {
  std::vector<std::string> images;
  std::vector<std::string> arrays;
  std::int64_t others = 0;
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
        const Content content =
            !hidden && entry.is_regular_file(broken_link) ? content_of(entry.path()) : Content::other;
        if (content == Content::image) found.images.push_back(name.generic_string());
        if (content == Content::array) found.arrays.push_back(name.generic_string());
        if (content == Content::other) ++found.others;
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

Listing list_folder(const fs::path& path) {
  Found found = walk(path);
  if (found.images.empty() && found.arrays.empty()) {
    if (found.others == 0) fail("the folder {} is empty: it holds no samples", quote(path.string()));
    fail("the folder {} holds no JPEG, PNG, .npy or .npz file, only {} hidden or of other kinds",
         quote(path.string()), found.others);
  }
  Listing listing{
      .holds_images = found.images.size() >= found.arrays.size(), .is_folder = true, .folder = path};
  listing.skipped = found.others + std::min(std::ssize(found.images), std::ssize(found.arrays));
  if (listing.holds_images) {
    listing.names = std::move(found.images);
    std::ranges::sort(listing.names);
  } else {
    // Labels go by position, so batch_2 must precede batch_10, as it did in the loop that saved them.
    listing.names = std::move(found.arrays);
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

Listing list_samples(const fs::path& path) {
  try {
    if (fs::is_directory(path)) return list_folder(path);
  } catch (const fs::filesystem_error& error) {
    fail("cannot read {}: {}", quote(error.path1().string()), error.code().message());
  }
  const Content content = content_of(path);
  if (content == Content::other && !File(path).read_text(0, signature::longest).starts_with(signature::zip)) {
    fail("{} is not a JPEG, PNG, .npy or .npz file, nor a folder of those", quote(path.string()));
  }
  return {.holds_images = content == Content::image,
          .folder = path.parent_path(),
          .names = {path.filename().string()}};
}

}  // namespace bitgauge::data
