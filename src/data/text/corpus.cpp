#include "data/text/corpus.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"

namespace bitgauge::data {
namespace {

/// These take 1 MiB, and a pass over 512 samples then reads under 1% of a large corpus.
constexpr std::size_t most_marks = 65'536;

}  // namespace

Corpus::Corpus(Listing listing, std::span<const std::string> columns) : listing_(std::move(listing)) {
  for (std::size_t file = 0; file < listing_.names.size(); ++file) {
    const std::filesystem::path path = listing_.folder / listing_.names[file];
    Lines lines(path);
    const TextLayout& layout = layouts_.emplace_back(find_layout(path, lines, columns));
    starts_.push_back(size_);
    Lines::Place place = lines.place();
    while (const std::optional<TextSample> sample = next_sample(lines, layout)) {
      if (first_single_text_.empty() && sample->is_single_text())
        first_single_text_ = lines.describe(sample->line);
      count(std::exchange(place, lines.place()));
    }
    if (size_ == starts_.back()) fail("{} holds no text", lines.file().name());
  }
}

void Corpus::count(Lines::Place place) {
  if (size_++ % stride_ != 0) return;
  if (marks_.size() == most_marks) {
    for (std::size_t i = 0; i < most_marks / 2; ++i) marks_[i] = marks_[2 * i];
    marks_.resize(most_marks / 2);
    stride_ *= 2;
  }
  marks_.push_back(place);
}

void Corpus::Reader::open(std::size_t file) {
  lines_ = std::make_unique<Lines>(corpus_.listing_.folder / corpus_.listing_.names[file]);
  file_ = file;
  next_ = corpus_.starts_[file];
}

Corpus::Entry Corpus::Reader::read(std::int64_t index) {
  const std::size_t file = std::ranges::upper_bound(corpus_.starts_, index) - corpus_.starts_.begin() - 1;
  if (!lines_ || file != file_ || index < next_) open(file);
  if (const std::int64_t marked = index - index % corpus_.stride_; marked > next_) {
    lines_->seek(corpus_.marks_[index / corpus_.stride_]);
    next_ = marked;
  }
  while (true) {
    std::optional<TextSample> sample = next_sample(*lines_, corpus_.layouts_[file]);
    if (!sample) fail("{} has changed while it was read", lines_->file().name());
    if (next_++ < index) continue;
    const std::int64_t line = sample->line;
    return {std::move(*sample), fmt::format("{}:{}", corpus_.listing_.names[file], line),
            lines_->describe(line)};
  }
}

}  // namespace bitgauge::data
