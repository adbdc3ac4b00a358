find_package(fmt 12 REQUIRED GLOBAL)
find_package(hwy 1.4 REQUIRED GLOBAL)
find_package(Threads REQUIRED GLOBAL)

bitgauge_add_layer(core fmt::fmt Threads::Threads)

# Highway, for the layers with vector code. On x86 that leaves SSE2, SSE4, AVX2 and AVX-512: the targets
# in between add build time and no instruction that we use.
add_library(bitgauge_simd INTERFACE)
target_link_libraries(bitgauge_simd INTERFACE hwy::hwy)
target_compile_definitions(bitgauge_simd INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)")
