# Flags for all of our own code. Contraction into FMA is off because results must agree bit for bit between
# instruction sets; a kernel that wants FMA asks for it.
add_library(bitgauge_flags INTERFACE)
target_compile_options(bitgauge_flags INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off>)
target_include_directories(bitgauge_flags INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)

# It hides a missing include, and clang-tidy cannot read what GCC has precompiled. So only a second build should use it.
option(BITGAUGE_PRECOMPILE "Precompile the headers that most sources include" OFF)

# bitgauge_precompile(TARGET KIND HEADER...): the first target of a KIND precompiles the standard headers and these, and
# the later ones reuse that. Libraries and programs must be different kinds, because their flags differ.
function(bitgauge_precompile target kind)
  if(NOT BITGAUGE_PRECOMPILE)
    return()
  endif()
  get_property(first GLOBAL PROPERTY BITGAUGE_PRECOMPILED_${kind})
  if(first)
    target_precompile_headers(${target} REUSE_FROM ${first})
  else()
    set_property(GLOBAL PROPERTY BITGAUGE_PRECOMPILED_${kind} ${target})
    target_precompile_headers(${target} PRIVATE <algorithm> <chrono> <cmath> <filesystem> <functional> <map> <memory>
      <numeric> <ranges> <set> <span> <unordered_map> <unordered_set> <variant> <vector> <fmt/ranges.h> ${ARGN})
  endif()
endfunction()

# bitgauge_add_layer(NAME LIBRARY...): the static library bitgauge_NAME, from every source below this folder.
function(bitgauge_add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(bitgauge_${name} STATIC ${sources})
  bitgauge_join(bitgauge_${name} ${sources})
  bitgauge_precompile(bitgauge_${name} layer)
  bitgauge_add_kernels(bitgauge_${name})
  target_link_libraries(bitgauge_${name} PUBLIC $<BUILD_INTERFACE:bitgauge_flags> ${ARGN})
  set_property(GLOBAL APPEND PROPERTY BITGAUGE_LAYERS bitgauge_${name})
endfunction()
