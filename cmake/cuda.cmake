# Sets BITGAUGE_WITH_CUDA, and how .cu files are compiled. Without CUDA they are plain C++: the host twins.
set(BITGAUGE_CUDA AUTO CACHE STRING "Build the CUDA kernels: ON, OFF, or AUTO for wherever nvcc is found")
set_property(CACHE BITGAUGE_CUDA PROPERTY STRINGS AUTO ON OFF)

option(BITGAUGE_ONE_ARCHITECTURE "Build CUDA code only for this machine's GPU, or without one for sm_90" OFF)

# One without "-real" also keeps its PTX, which the driver compiles for newer GPUs.
function(bitgauge_choose_architectures)
  set(architectures 75-real 80-real 90)
  if(BITGAUGE_ONE_ARCHITECTURE)
    execute_process(COMMAND nvidia-smi --list-gpus OUTPUT_VARIABLE gpus ERROR_QUIET)
    set(architectures 90)
    if(gpus MATCHES "^GPU 0")
      set(architectures native)
    endif()
  else()
    find_program(BITGAUGE_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc PATHS ENV CUDA_PATH PATH_SUFFIXES bin)
    execute_process(COMMAND ${BITGAUGE_NVCC} --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
    # Blackwell, from nvcc 12.8 on.
    if(known MATCHES "sm_120")
      list(APPEND architectures 100-real 120-real)
    endif()
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures")
endfunction()

set(BITGAUGE_WITH_CUDA OFF)
if(BITGAUGE_CUDA)
  # Both halves of the library must use one C++ runtime.
  if(NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
    set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    bitgauge_choose_architectures()
  endif()
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    enable_language(CUDA)
  endif()

  if(CMAKE_CUDA_COMPILER AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
    set(BITGAUGE_WITH_CUDA ON)
  elseif(BITGAUGE_CUDA STREQUAL "AUTO")
    message(STATUS "Building without CUDA: found no nvcc 12 or later that works with ${CMAKE_CXX_COMPILER}")
  else()
    message(FATAL_ERROR "BITGAUGE_CUDA is on, but there is no nvcc 12 or later that works with "
                        "${CMAKE_CXX_COMPILER}; put one on PATH, or set CUDACXX or CUDAHOSTCXX")
  endif()
endif()

if(BITGAUGE_WITH_CUDA)
  find_package(CUDAToolkit REQUIRED GLOBAL)
  # CMake 3.25.1, which Debian 12 has, does not know that nvcc 12 takes this flag.
  if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_STANDARD_REQUIRED ON)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  # The device layer links the static runtime, so that it also reaches programs with no .cu file.
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  if(NOT CMAKE_CUDA_COMPILER_LAUNCHER)
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  endif()
  # This level is for host code alone, which in a .cu file only launches kernels or is their twin.
  set(CMAKE_CUDA_FLAGS_RELEASE "-O1 -DNDEBUG")
  # Results must equal the CPU's, so there is no implicit FMA. Division and subnormals are exact by default.
  set(BITGAUGE_CUDA_FLAGS --fmad=false --expt-relaxed-constexpr -Xcompiler=-ffp-contract=off
    -Xptxas=--warn-on-spills)
  if(CMAKE_COMPILE_WARNING_AS_ERROR)
    list(APPEND BITGAUGE_CUDA_FLAGS -Xptxas=--warning-as-error)
  endif()
endif()

# bitgauge_add_kernels(TARGET): adds every .cu file below this folder.
function(bitgauge_add_kernels target)
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *.cu)
  target_sources(${target} PRIVATE ${kernels})
  if(BITGAUGE_WITH_CUDA)
    set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "${BITGAUGE_CUDA_FLAGS}")
  else()
    set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
  endif()
endfunction()
