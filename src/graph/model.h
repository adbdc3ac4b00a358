#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bitgauge/error.h"
#include "core/input_spec.h"

namespace bitgauge::graph {

struct Document;

/// A file could not be written.
struct WriteError : Error {
  WriteError(const std::filesystem::path& path, std::error_code cause);
  std::error_code cause;
};

/// An ONNX model in memory. Copies share their weights, so a copy costs only the graph.
class Model {
 public:
  /// Reads and checks a model and its external data, which must lie in the model's folder or below it.
  static Model load(const std::filesystem::path& path);

  explicit Model(Document document);
  Model(const Model& other);
  Model(Model&& other) noexcept;
  Model& operator=(Model other) noexcept;
  ~Model();

  /// The inputs that a caller must feed.
  std::vector<InputSpec> inputs() const;
  /// The files it was read from: the model first, then its external data.
  const std::vector<std::filesystem::path>& files() const;
  /// Whether it is over protobuf's limit of 2 GB for one file.
  bool needs_external_data() const;

  std::optional<std::string> metadata(std::string_view key) const;
  void set_metadata(const std::string& key, std::string_view value);

  /// With `external_data`, the weights go to `external_data_path(path)`.
  void save(const std::filesystem::path& path, bool external_data) const;

  /// For this layer's own use.
  Document& document() { return *document_; }
  const Document& document() const { return *document_; }

 private:
  std::unique_ptr<Document> document_;
};

inline std::filesystem::path external_data_path(std::filesystem::path model) { return model += ".data"; }

/// Copies the file of a model that `save` wrote, so that the copy looks for its weights at `location`.
void redirect_external_data(const std::filesystem::path& model, const std::filesystem::path& copy,
                            const std::string& location);

}  // namespace bitgauge::graph
