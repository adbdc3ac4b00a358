cmake_minimum_required(VERSION 3.25)
project(bitgauge VERSION 0.1.0 LANGUAGES C CXX)

option(BITGAUGE_ONNX "Build the ONNX layers and the bitgauge command" ON)
option(BITGAUGE_PYTHON "Build the Python extension modules" OFF)
option(BITGAUGE_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/layers.cmake)

# In order: each layer may use only those before it.
foreach(layer core kernels observe elementwise)
  add_subdirectory(src/${layer})
endforeach()
if(BITGAUGE_ONNX)
  foreach(layer data graph engine quantize profile report cli)
    add_subdirectory(src/${layer})
  endforeach()
endif()

if(BITGAUGE_PYTHON)
  add_subdirectory(python)
endif()
if(BITGAUGE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(bench)
endif()
