// Where NVRTC is. The copy that came with the process's own CUDA libraries is preferred, since it suits the
// driver.
#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "elementwise/cuda/cuda.h"

namespace bitgauge::elementwise {
namespace {

namespace fs = std::filesystem;

void* open_in(const fs::path& folder, int flags = 0) {
  for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"}) {
    if (void* library = dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL | flags)) return library;
  }
  return nullptr;
}

/// The folders of the CUDA runtimes that are loaded, such as PyTorch's.
std::vector<fs::path> runtime_folders() {
  std::vector<fs::path> folders;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* found) {
        const fs::path path = library->dlpi_name ? library->dlpi_name : "";
        if (path.filename().string().starts_with("libcudart"))
          static_cast<std::vector<fs::path>*>(found)->push_back(path.parent_path());
        return 0;
      },
      &folders);
  return folders;
}

void* search() {
  if (const char* chosen = std::getenv("BITGAUGE_NVRTC")) return dlopen(chosen, RTLD_NOW | RTLD_LOCAL);
  if (void* loaded = open_in({}, RTLD_NOLOAD)) return loaded;
  std::vector<fs::path> folders;
  for (const fs::path& folder : runtime_folders()) {
    // PyPI's packages of CUDA 13 share one folder, and those of CUDA 12 have one each.
    folders.insert(folders.end(), {folder, folder / "../../cuda_nvrtc/lib"});
  }
  const char* home = std::getenv("CUDA_HOME");
  const fs::path toolkit = home ? home : "/usr/local/cuda";
  folders.insert(folders.end(), {fs::path(), toolkit / "lib64", toolkit / "lib"});
  for (const fs::path& folder : folders) {
    if (void* library = open_in(folder)) return library;
  }
  return nullptr;
}

/// NVRTC asks for this second library by its bare name, which fails where its folder is not on the loader's
/// path.
void load_builtins_beside(void* nvrtc) {
  Dl_info place{};
  int major = 0, minor = 0;
  void* const version = dlsym(nvrtc, "nvrtcVersion");
  if (!version || !dladdr(version, &place) ||
      reinterpret_cast<int (*)(int*, int*)>(version)(&major, &minor) != 0)
    return;
  const std::string name = "libnvrtc-builtins.so." + std::to_string(major) + "." + std::to_string(minor);
  dlopen((fs::path(place.dli_fname).parent_path() / name).c_str(), RTLD_NOW | RTLD_LOCAL);
}

}  // namespace

void* open_nvrtc() {
  void* const library = search();
  if (library) load_builtins_beside(library);
  return library;
}

}  // namespace bitgauge::elementwise
