# A static copy is ours alone. A shared one could be NumPy's too, and its symbols could resolve to PyTorch's MKL.
find_library(BITGAUGE_OPENBLAS NAMES libopenblas.a openblas REQUIRED)
find_path(BITGAUGE_OPENBLAS_INCLUDE cblas.h PATH_SUFFIXES openblas REQUIRED)

bitgauge_add_layer(formats bitgauge_kernels)
target_include_directories(bitgauge_formats SYSTEM PRIVATE ${BITGAUGE_OPENBLAS_INCLUDE})
target_link_libraries(bitgauge_formats PRIVATE bitgauge_simd ${BITGAUGE_OPENBLAS})
# matrix.cpp says what the wrapped function is for.
target_link_options(bitgauge_formats INTERFACE LINKER:--exclude-libs,libopenblas.a,--wrap=blas_thread_init
  LINKER:--undefined=__wrap_blas_thread_init)
