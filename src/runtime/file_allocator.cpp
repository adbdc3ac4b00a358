#include "runtime/file_allocator.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <mutex>
#include <new>
#include <unordered_map>
#include <utility>

#include "core/temporary_folder.h"
#include "runtime/ort.h"

namespace bitgauge::runtime {
namespace {

constexpr std::align_val_t alignment{64};
constexpr std::size_t least_mapped_bytes = 1 << 20;

/// Pages of a temporary file that has no name, or null.
void* map_new_file(std::size_t size) {
  std::string name = temporary_folder() / "bitgauge-XXXXXX";
  const int file = mkostemp(name.data(), O_CLOEXEC);
  if (file < 0) return nullptr;
  unlink(name.c_str());
  // Its room is claimed now, because a write to a mapping cannot report a full disk.
  void* pages = posix_fallocate(file, 0, static_cast<off_t>(size)) == 0
                    ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                    : MAP_FAILED;
  close(file);
  return pages == MAP_FAILED ? nullptr : pages;
}

/// ONNX Runtime calls Reserve for weights, and Alloc for the values of a run.
class FileAllocator : public OrtAllocator {
 public:
  FileAllocator() : OrtAllocator{.version = ORT_API_VERSION} {
    Alloc = [](OrtAllocator*, std::size_t size) { return operator new(size, alignment, std::nothrow); };
    Reserve = [](OrtAllocator* self, std::size_t size) {
      return static_cast<FileAllocator*>(self)->map(size);
    };
    Free = [](OrtAllocator* self, void* block) { static_cast<FileAllocator*>(self)->release(block); };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const FileAllocator*>(self)->info_;
    };
  }

 private:
  void* map(std::size_t size) {
    void* pages = size < least_mapped_bytes ? nullptr : map_new_file(size);
    if (pages == nullptr) return Alloc(this, size);
    const std::scoped_lock lock(mutex_);
    mapped_.emplace(pages, size);
    return pages;
  }

  void release(void* block) {
    const std::scoped_lock lock(mutex_);
    if (const auto mapping = mapped_.extract(block)) {
      munmap(block, mapping.mapped());
    } else {
      operator delete(block, alignment);
    }
  }

  Ort::MemoryInfo info_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::mutex mutex_;
  std::unordered_map<void*, std::size_t> mapped_;
};

}  // namespace

bool prepare_files_for_weights(std::int64_t bytes) {
  // The packed weights may lie beside a temporary copy of the model.
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(temporary_folder(), unknown);
  if (unknown || std::cmp_less(space.available, 2 * bytes)) return false;
  // It is refused if the program around us has registered its own. Like the environment, it is never
  // destroyed.
  static const bool is_registered = [] {
    Ort::Env& shared = environment();
    static auto* const allocator = new FileAllocator;
    return Ort::Status(Ort::GetApi().RegisterAllocator(shared, allocator)).IsOK();
  }();
  return is_registered;
}

}  // namespace bitgauge::runtime
