// From samples of text to a model's inputs.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/text/corpus.h"

namespace bitgauge::data {

class Encoder {
 public:
  virtual ~Encoder() = default;
  /// The samples in one run, if the model sets that.
  virtual std::optional<std::int64_t> fixed_batch() const = 0;
  /// For the summary.
  virtual std::string describe() const = 0;
  /// Throws if the model cannot take these samples, `batch` at a time.
  virtual void check(const Corpus& corpus, std::int64_t batch) const = 0;
  /// The model's inputs, with a row for each entry. Any thread may call it.
  virtual std::vector<Tensor> encode(std::span<const Corpus::Entry> entries) const = 0;
};

/// For a model whose one input takes strings.
std::unique_ptr<Encoder> string_encoder(const DataOptions& options, const InputSpec& input);

/// For a model that takes tokens. It starts Python, and loads the tokenizer.
std::unique_ptr<Encoder> token_encoder(const DataOptions& options, const Consumer& model);

}  // namespace bitgauge::data
