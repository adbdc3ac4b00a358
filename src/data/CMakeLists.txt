find_package(GIF REQUIRED GLOBAL)
find_package(JPEG REQUIRED GLOBAL)
find_package(PNG REQUIRED GLOBAL)
find_package(TIFF 4.5 REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)

bitgauge_add_layer(data bitgauge_core)
target_link_libraries(bitgauge_data PRIVATE
  bitgauge_ir bitgauge_simd GIF::GIF JPEG::JPEG PNG::PNG TIFF::TIFF nlohmann_json::nlohmann_json)

# Many distributions ship these without a CMake package, or with one that insists on command-line tools.
set(libraries mpg123 sndfile soxr utf8proc webpdemux zip)
set(headers mpg123.h sndfile.h soxr.h utf8proc.h webp/demux.h zip.h)
foreach(library header IN ZIP_LISTS libraries headers)
  string(TOUPPER BITGAUGE_LIB${library} found)
  find_library(${found} ${library} REQUIRED)
  find_path(${found}_INCLUDE ${header} REQUIRED)
  target_link_libraries(bitgauge_data PRIVATE ${${found}})
  target_include_directories(bitgauge_data SYSTEM PRIVATE ${${found}_INCLUDE})
endforeach()
# iconv is part of glibc, but the header of GNU libiconv, where that is installed, renames it.
find_library(BITGAUGE_LIBICONV iconv)
if(BITGAUGE_LIBICONV)
  target_link_libraries(bitgauge_data PRIVATE ${BITGAUGE_LIBICONV})
endif()

# The modules that run Hugging Face's libraries are compiled in as strings.
foreach(module downloads features tokens worker)
  file(READ hub/${module}.py ${module})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hub/${module}.py)
endforeach()
configure_file(hub/embedded.cpp.in embedded.cpp @ONLY)
target_sources(bitgauge_data PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
