#include "data/fixture.h"

#include <fmt/ranges.h>
#include <png.h>
#include <zip.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <numeric>

#include <jpeglib.h>

namespace bitgauge::test {

namespace fs = std::filesystem;

std::string png_bytes(int height, int width, const std::vector<std::uint8_t>& pixels) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width),
                  .height = static_cast<png_uint_32>(height),
                  .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  EXPECT_TRUE(png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr));
  return bytes.substr(0, size);
}

std::string jpeg_bytes(int height, int width, const std::vector<std::uint8_t>& pixels) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* memory = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &memory, &size);
  jpeg.image_height = height;
  jpeg.image_width = width;
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  for (int y = 0; y < height; ++y) {
    auto* row = const_cast<std::uint8_t*>(&pixels[y * width * 3]);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string bytes(reinterpret_cast<char*>(memory), size);
  std::free(memory);
  return bytes;
}

std::string plain_png(std::uint8_t value, int height, int width) {
  return png_bytes(height, width, std::vector<std::uint8_t>(height * width * 3, value));
}

std::string npy_bytes(std::string_view type, std::string_view shape, std::string_view data, bool fortran) {
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n", type,
                                         fortran ? "True" : "False", shape);
  return fmt::format("\x93NUMPY\x01{0}{1}{0}{2}{3}", '\0', static_cast<char>(header.size()), header, data);
}

std::string counting_npy(const Dims& shape, float first) {
  std::vector<float> values(element_count(shape));
  std::iota(values.begin(), values.end(), first);
  return npy_bytes("<f4", fmt::format("({})", fmt::join(shape, ", ")), bytes_of(values));
}

DataTest::DataTest() {
  std::string pattern = (fs::temp_directory_path() / "bitgauge-XXXXXX").string();
  EXPECT_NE(::mkdtemp(pattern.data()), nullptr);
  options.path = folder = pattern;
}

DataTest::~DataTest() { fs::remove_all(folder); }

fs::path DataTest::write(const std::string& name, std::string_view bytes) const {
  fs::path path = folder / name;
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

fs::path DataTest::write_npz(const std::string& name, const std::map<std::string, std::string>& arrays,
                             bool compressed) const {
  fs::path path = folder / name;
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [key, bytes] : arrays) {
    zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(archive, (key + ".npy").c_str(), source, 0);
    zip_set_file_compression(archive, index, compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 1);
  }
  EXPECT_EQ(zip_close(archive), 0);
  return path;
}

std::vector<data::Batch> DataTest::read(std::int64_t limit) const {
  const auto dataset = open();
  const auto stream = dataset->stream(limit, {});
  std::vector<data::Batch> batches;
  while (auto batch = stream->next()) batches.push_back(std::move(*batch));
  return batches;
}

}  // namespace bitgauge::test
