// All the samples of some files of text, by number.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/listing.h"
#include "data/tables/lines.h"
#include "data/text/text_file.h"

namespace bitgauge::data {

/// Reads the files once, to check and count their samples, and keeps a bounded number of places to return to.
class Corpus {
 public:
  Corpus(Listing listing, std::span<const std::string> columns);

  const Listing& listing() const { return listing_; }
  std::int64_t size() const { return size_; }
  /// Of the first file.
  const TextLayout& layout() const { return layouts_.front(); }
  /// Describes the line of the first sample that is neither a pair nor a conversation. Empty if there is
  /// none.
  const std::string& first_single_text() const { return first_single_text_; }

  struct Entry {
    TextSample sample;
    /// `a.txt:3`, relative to the folder.
    std::string source;
    /// `line 3 of "folder/a.txt"`.
    std::string description;
  };

  /// Serves one thread, and is fastest when the indices rise.
  class Reader {
   public:
    explicit Reader(const Corpus& corpus) : corpus_(corpus) {}
    Entry read(std::int64_t index);

   private:
    void open(std::size_t file);

    const Corpus& corpus_;
    std::unique_ptr<Lines> lines_;
    std::size_t file_ = 0;
    std::int64_t next_ = 0;
  };

 private:
  void count(Lines::Place place);

  Listing listing_;
  std::vector<TextLayout> layouts_;
  /// The index of each file's first sample.
  std::vector<std::int64_t> starts_;
  /// Before every `stride_`-th sample.
  std::vector<Lines::Place> marks_;
  std::int64_t stride_ = 1;
  std::int64_t size_ = 0;
  std::string first_single_text_;
};

}  // namespace bitgauge::data
