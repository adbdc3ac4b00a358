find_package(JPEG REQUIRED GLOBAL)
find_package(PNG REQUIRED GLOBAL)
# libzip's own CMake package insists on its command-line tools, which some distributions ship apart.
find_library(BITGAUGE_LIBZIP zip REQUIRED)
find_path(BITGAUGE_LIBZIP_INCLUDE zip.h REQUIRED)

bitgauge_add_layer(data bitgauge_core)
target_link_libraries(bitgauge_data PRIVATE bitgauge_simd JPEG::JPEG PNG::PNG ${BITGAUGE_LIBZIP})
target_include_directories(bitgauge_data SYSTEM PRIVATE ${BITGAUGE_LIBZIP_INCLUDE})
