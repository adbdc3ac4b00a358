#include "data/spool.h"

#include <cerrno>
#include <cstring>

#include "core/fail.h"
#include "core/scratch_folder.h"
#include "core/temporary_folder.h"

namespace bitgauge::data {
namespace {

struct BatchHeader {
  std::int64_t samples;
  std::int64_t rows;
  std::size_t inputs;
};

struct TensorHeader {
  DType dtype;
  Dims shape;
};

void put(std::fstream& file, std::span<const std::byte> bytes) {
  file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

void get(std::fstream& file, std::span<std::byte> bytes) {
  if (!file.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes)))
    fail("cannot read the samples back from a temporary file: {}", std::strerror(errno));
}

}  // namespace

// The folder goes at once, so that the file has no name and outlives no process.
Spool::Spool()
    : file_(ScratchFolder().path() / "samples",
            std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary) {}

void Spool::add(const Batch& batch) {
  const BatchHeader header{batch.samples, batch.rows, batch.inputs.size()};
  file_.seekp(bytes_);
  put(file_, std::as_bytes(std::span(&header, 1)));
  std::size_t added = sizeof header;
  for (const Tensor& tensor : batch.inputs) {
    const TensorHeader description{tensor.dtype(), tensor.shape()};
    put(file_, std::as_bytes(std::span(&description, 1)));
    put(file_, tensor.bytes());
    added += sizeof description + tensor.bytes().size();
  }
  const std::int64_t end = bytes_ + static_cast<std::int64_t>(added);
  if (!file_.flush()) fail_for_temporary_room("keep the samples", end, {errno, std::generic_category()});
  bytes_ = end;
}

std::optional<Batch> Spool::read(std::int64_t& offset) {
  if (offset >= bytes_) return std::nullopt;
  BatchHeader header{};
  file_.seekg(offset);
  get(file_, std::as_writable_bytes(std::span(&header, 1)));
  Batch batch{.samples = header.samples, .rows = header.rows};
  while (batch.inputs.size() < header.inputs) {
    TensorHeader description{};
    get(file_, std::as_writable_bytes(std::span(&description, 1)));
    get(file_, batch.inputs.emplace_back(description.dtype, description.shape).bytes());
  }
  offset = file_.tellg();
  return batch;
}

}  // namespace bitgauge::data
