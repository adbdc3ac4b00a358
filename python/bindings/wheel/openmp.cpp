// The OpenMP functions that the modules call, for a wheel. It must not carry a runtime of its own, whose
// threads would compete with PyTorch's, and must not fail where the system has none. So each function passes
// the call to the runtime that the process has, or else to the system's, or else acts as a team of one.
#include <dlfcn.h>

#include <atomic>

namespace {

template <class Function>
Function* find(std::atomic<Function*>& known, const char* name) {
  if (Function* const function = known.load()) return function;
  // A failure is not remembered, because a runtime may yet arrive with an import of PyTorch.
  void* address = dlsym(RTLD_DEFAULT, name);
  if (address == nullptr) {
    static void* const system = dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL);
    if (system != nullptr) address = dlsym(system, name);
  }
  if (address != nullptr) known = reinterpret_cast<Function*>(address);
  return known.load();
}

int ask(std::atomic<int (*)()>& known, const char* name, int alone) {
  const auto function = find(known, name);
  return function != nullptr ? function() : alone;
}

}  // namespace

extern "C" {

void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  static std::atomic<decltype(&GOMP_parallel)> known;
  if (const auto parallel = find(known, "GOMP_parallel")) return parallel(body, data, threads, flags);
  body(data);
}

int omp_get_max_threads() {
  static std::atomic<int (*)()> known;
  return ask(known, "omp_get_max_threads", 1);
}

int omp_get_num_threads() {
  static std::atomic<int (*)()> known;
  return ask(known, "omp_get_num_threads", 1);
}

int omp_get_thread_num() {
  static std::atomic<int (*)()> known;
  return ask(known, "omp_get_thread_num", 0);
}

int omp_in_parallel() {
  static std::atomic<int (*)()> known;
  return ask(known, "omp_in_parallel", 0);
}

}  // extern "C"
