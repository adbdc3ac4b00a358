// A labels file, for three images and for three rows of an array.
#include "data/labels.h"

#include <algorithm>
#include <utility>

#include "target.h"

namespace bitgauge::fuzz {
namespace {

/// Labels need only the names and the number of the samples.
class Names final : public data::Dataset {
 public:
  Names(std::string kind, std::vector<std::filesystem::path> files)
      : summary_{.kind = std::move(kind), .available = 3, .folder = "val"}, files_(std::move(files)) {}

  const data::DatasetSummary& summary() const override { return summary_; }
  std::vector<std::filesystem::path> files() const override { return files_; }
  std::unique_ptr<data::BatchStream> stream(std::int64_t, Shard) const override { return nullptr; }

 private:
  data::DatasetSummary summary_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace

void run(std::string_view bytes) {
  const std::filesystem::path path = write("labels.csv", bytes);
  const auto read = [&](const Names& samples) {
    const std::vector<std::int64_t> labels = data::read_labels(path, samples);
    require(labels.size() == 3 && std::ranges::min(labels) >= 0, "every sample gets a class");
  };
  try_each({[&] { read({"arrays", {"val/all.npy"}}); },
            [&] { read({"arrays", {"val/a.npy", "val/b.npy", "val/c.npy"}}); },
            [&] { read({"images", {"val/a.png", "val/cat/a.png", "val/cat/b c.jpg"}}); }});
}

}  // namespace bitgauge::fuzz
