// ONNX Runtime's processor detection drops two small blocks as it starts. Every other leak still counts.
// NOLINTNEXTLINE(bugprone-reserved-identifier): LeakSanitizer looks for this name.
extern "C" [[gnu::weak, gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:cpuinfo_x86_linux_init\n";
}
