#include "data/arrays/test_data_set.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/fail.h"
#include "data/batching.h"
#include "data/size_limits.h"
#include "ir/onnx/tensor_file.h"

namespace bitgauge::data {
namespace {

namespace fs = std::filesystem;

class TensorFile final : public ByteSource {
 public:
  explicit TensorFile(const fs::path& path)
      : name_(quote(path.string())),
        tensor_(ir::parse_tensor_file(read_file(path, limits::tensor_file_bytes, "a .pb file"), name_)) {
    if (header().shape.size() >= Dims::max_rank)
      fail("{} has {} axes, but the limit is {}", name_, header().shape.size(), Dims::max_rank - 1);
  }

  const std::string& name() const override { return name_; }
  std::int64_t size() const override { return std::ssize(tensor_.values.bytes()); }
  void read(std::int64_t offset, std::span<std::byte> to) override {
    std::ranges::copy(tensor_.values.bytes().subspan(offset, to.size()), to.begin());
  }
  bool seeks_cheaply() const override { return true; }

  const std::string& tensor_name() const { return tensor_.name; }

  NpyHeader header() const {
    const Dims& shape = tensor_.values.shape();
    if (!tensor_.is_text) return {.dtype = tensor_.values.dtype(), .shape = shape};
    const int last = shape.size() - 1;
    return {.dtype = DType::uint8, .text_width = shape[last], .shape = without_axis(shape, last)};
  }

 private:
  std::string name_;
  ir::SavedTensor tensor_;
};

}  // namespace

bool is_test_input(const fs::path& path) {
  constexpr std::string_view prefix = "input_";
  const std::string stem = path.stem().string();
  return path.extension() == ".pb" && stem.starts_with(prefix) && stem.size() > prefix.size() &&
         stem.find_first_not_of("0123456789", prefix.size()) == std::string::npos;
}

std::vector<std::string> tensor_names(std::span<const fs::path> files) {
  std::vector<std::string> names;
  for (const fs::path& path : files) names.push_back(TensorFile(path).tensor_name());
  return names;
}

std::vector<ArrayReader> open_test_data_set(std::span<const fs::path> files,
                                            std::span<const InputSpec> inputs) {
  std::vector<std::unique_ptr<TensorFile>> named(inputs.size());
  std::vector<std::unique_ptr<TensorFile>> others;
  for (const fs::path& path : files) {
    auto file = std::make_unique<TensorFile>(path);
    const auto input = std::ranges::find(inputs, file->tensor_name(), &InputSpec::name);
    std::unique_ptr<TensorFile>& place =
        input == inputs.end() ? others.emplace_back() : named[input - inputs.begin()];
    if (place) fail("both {} and {} hold input {}", place->name(), file->name(), quote(input->name));
    place = std::move(file);
  }

  const auto unnamed = std::ranges::find_if(named, std::logical_not());
  if (unnamed != named.end() && files.size() != inputs.size()) {
    fail<ValueError>(
        "input {} has no tensor of its name in the set of {}, and positions cannot tell: the set has {} "
        "input_N.pb, and the model needs {}",
        quote(inputs[unnamed - named.begin()].name), quote(files.front().string()), files.size(),
        inputs.size());
  }
  std::vector<ArrayReader> readers;
  for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
    std::unique_ptr<TensorFile>& file = named[i] ? named[i] : others[next++];
    const NpyHeader header = file->header();
    readers.emplace_back(std::move(file), header, inputs[i]);
  }
  return readers;
}

}  // namespace bitgauge::data
