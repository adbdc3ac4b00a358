#include "ir/onnx/external_data.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <utility>

#include "core/fail.h"
#include "ir/files.h"

namespace bitgauge::ir::wire {
namespace {

namespace fs = std::filesystem;

/// Of two entries with one key the last counts, as it does for the runtime that reads the model after us.
std::string field(const onnx::TensorProto& tensor, std::string_view key, std::string otherwise) {
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == key) otherwise = entry.value();
  }
  return otherwise;
}

bool is_below(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// Hugging Face's cache holds a model in CACHE/models--NAME/snapshots/REVISION. Its files there are links
/// into that model's `blobs`, which may link on into CACHE/blobs.
bool is_in_same_hub_cache(const fs::path& file, const fs::path& model) {
  for (fs::path folder = fs::canonical(model.parent_path()); folder.has_relative_path();
       folder = folder.parent_path()) {
    const fs::path repository = folder.parent_path();
    if (folder.filename() == "snapshots" && repository.filename().string().starts_with("models--"))
      return is_below(file, repository / "blobs") || is_below(file, repository.parent_path() / "blobs");
  }
  return false;
}

}  // namespace

void ExternalReader::refuse(const onnx::TensorProto& tensor, const std::string& cause) const {
  fail("{}: the external data of {} {}", quote(files_.front().string()), quote(tensor.name()), cause);
}

std::uint64_t ExternalReader::checked_size(const onnx::TensorProto& tensor, const fs::path& path) {
  if (const auto found = sizes_.find(path); found != sizes_.end()) return found->second;
  try {
    // In a download cache, a model and its weights are both links into one folder. So the folder that the
    // model really is in counts too.
    const fs::path model = fs::absolute(files_.front());
    const fs::path real = fs::canonical(path);
    if (!is_below(real, fs::canonical(model.parent_path())) &&
        !is_below(real, fs::canonical(model).parent_path()) && !is_in_same_hub_cache(real, model)) {
      refuse(tensor, fmt::format("is at {}, which leads through a link to {}, outside the model's folder; "
                                 "copy the file in",
                                 quote(path.string()), quote(real.string())));
    }
    const std::uint64_t size = sizes_[path] = fs::file_size(path);
    files_.push_back(path);
    return size;
  } catch (const fs::filesystem_error& error) {
    refuse(tensor, fmt::format("cannot be read from {}: {}", quote(path.string()), error.code().message()));
  }
}

std::shared_ptr<const Blob> ExternalReader::read(const onnx::TensorProto& tensor) {
  const auto number = [&](std::string_view key, std::uint64_t value) {
    const std::string text = field(tensor, key, std::to_string(value));
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size())
      refuse(tensor, fmt::format("has {} {}", key, quote(text)));
    return value;
  };

  const fs::path location = field(tensor, "location", "");
  if (location.empty()) refuse(tensor, "has no location");
  // After a link, ".." need not lead back, so it is refused wherever it stands.
  if (location.is_absolute() || std::ranges::count(location, fs::path("..")) > 0)
    refuse(tensor, fmt::format("is at {}, outside the model's folder", quote(location.string())));
  const fs::path path = files_.front().parent_path() / location.lexically_normal();
  const std::uint64_t size = checked_size(tensor, path);
  const std::uint64_t offset = number("offset", 0);
  const std::uint64_t length = number("length", size - std::min(offset, size));
  if (offset > size || length > size - offset)
    refuse(tensor, fmt::format("runs past the end of {}", quote(path.string())));
  return std::make_shared<const Blob>(path, offset, length);
}

ExternalWriter::ExternalWriter(fs::path path) : path_(std::move(path)), file_(path_, std::ios::binary) {
  check();
}

void ExternalWriter::check() const {
  if (!file_) throw WriteError(path_, {errno, std::generic_category()});
}

std::int64_t ExternalWriter::append(const Blob& blob) {
  constexpr std::int64_t alignment = 4096;
  blob.write_to(file_.seekp(end_));
  check();
  return std::exchange(
      end_, end_ + (static_cast<std::int64_t>(blob.size()) + alignment - 1) / alignment * alignment);
}

void ExternalWriter::finish() {
  file_.close();
  check();
}

void point_at(onnx::TensorProto& tensor, const std::string& location, std::uint64_t offset,
              std::uint64_t length) {
  tensor.clear_external_data();
  for (const auto& [key, value] : {std::pair{"location", location},
                                   {"offset", std::to_string(offset)},
                                   {"length", std::to_string(length)}}) {
    auto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
}

}  // namespace bitgauge::ir::wire
