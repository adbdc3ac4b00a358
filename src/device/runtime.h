// All that bitgauge asks of CUDA. No other layer includes a CUDA header.
#pragma once

#include <cstddef>
#include <memory>

namespace bitgauge::device {

struct Grid {
  int blocks = 0;
  int threads = 0;
};

struct Stream {
  int device = 0;
  void* handle = nullptr;
};

struct Facts {
  int multiprocessors;
  /// 90 for sm_90.
  int architecture;
};

/// Each call makes the stream's device current while it lasts, and throws Error if CUDA reports one.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual Facts facts(int device) const = 0;

  virtual std::shared_ptr<void> allocate(Stream stream, std::size_t bytes) const = 0;
  virtual void clear(Stream stream, void* memory, std::size_t bytes) const = 0;
  virtual bool is_capturing(Stream stream) const = 0;
  /// Waits for the stream.
  virtual void download(Stream stream, void* to, const void* from, std::size_t bytes) const = 0;

  /// `kernel` is the address of a `__global__` function.
  virtual void launch(Stream stream, const void* kernel, Grid grid, std::size_t shared_bytes,
                      void** arguments) const = 0;
  /// The kernel called `name` in a cubin or in PTX, for `launch_loaded` on the same device.
  virtual std::shared_ptr<void> load(int device, const void* image, const char* name) const = 0;
  virtual void launch_loaded(Stream stream, void* kernel, Grid grid, void** arguments) const = 0;
};

/// Null in a build without CUDA. Asking for it loads nothing.
const Runtime* cuda_runtime();

}  // namespace bitgauge::device
