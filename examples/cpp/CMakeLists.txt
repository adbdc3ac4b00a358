cmake_minimum_required(VERSION 3.25)
project(observe LANGUAGES CXX)

# The observers and their kernels, without ONNX, protobuf or LLVM.
find_package(bitgauge 0.1 REQUIRED COMPONENTS observe)

add_executable(observe observe.cpp)
target_link_libraries(observe PRIVATE bitgauge::observe)
