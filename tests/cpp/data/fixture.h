// Small sample files in a temporary folder.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "data/dataset.h"
#include "support/errors.h"

namespace bitgauge::test {

/// A PNG or a JPEG file from rows of RGB pixels.
std::string png_bytes(int height, int width, const std::vector<std::uint8_t>& pixels);
std::string jpeg_bytes(int height, int width, const std::vector<std::uint8_t>& pixels);
/// A PNG file of one grey value.
std::string plain_png(std::uint8_t value, int height = 2, int width = 2);

/// A .npy file of version 1, from the parts of its header as Python spells them.
std::string npy_bytes(std::string_view type, std::string_view shape, std::string_view data,
                      bool fortran = false);
/// A float32 array that counts up from `first`.
std::string counting_npy(const Dims& shape, float first = 0);

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  const TensorView view = tensor.view();
  return {view.as<T>(), view.as<T>() + view.size()};
}

class DataTest : public testing::Test {
 protected:
  DataTest();
  ~DataTest() override;

  std::filesystem::path write(const std::string& name, std::string_view bytes) const;
  std::filesystem::path write_npz(const std::string& name, const std::map<std::string, std::string>& arrays,
                                  bool compressed = true) const;

  std::unique_ptr<data::Dataset> open() const { return data::open_dataset(options, inputs); }
  std::vector<data::Batch> read(std::int64_t limit = 1'000'000) const;
  /// For EXPECT_THAT with `throws`.
  auto reading() const {
    return [this] { read(); };
  }

  std::filesystem::path folder;
  /// The path starts out as the folder.
  DataOptions options;
  std::vector<InputSpec> inputs;
};

}  // namespace bitgauge::test
