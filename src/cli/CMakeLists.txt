find_package(CLI11 REQUIRED)
find_package(indicators REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(bitgauge ${sources})
target_link_libraries(bitgauge PRIVATE bitgauge_quantize bitgauge_report CLI11::CLI11 indicators::indicators)
target_compile_definitions(bitgauge PRIVATE BITGAUGE_VERSION="${PROJECT_VERSION}")
set_target_properties(bitgauge PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
