find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_package(dlpack REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# bitgauge_add_module(NAME LIBRARY...): the extension bitgauge._NAME from bindings/NAME, with its stub. Outside
# a wheel build both land in the package's folder, so the checkout is importable as it stands.
function(bitgauge_add_module name)
  file(GLOB sources CONFIGURE_DEPENDS
    ${CMAKE_CURRENT_SOURCE_DIR}/bindings/${name}/*.cpp ${CMAKE_CURRENT_SOURCE_DIR}/bindings/common/*.cpp)
  nanobind_add_module(_${name} NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
  target_include_directories(_${name} PRIVATE bindings)
  target_link_libraries(_${name} PRIVATE bitgauge_device dlpack::dlpack OpenMP::OpenMP_CXX ${ARGN})
  target_link_options(_${name} PRIVATE LINKER:--exclude-libs,ALL)
  if(SKBUILD)
    set(folder ${CMAKE_CURRENT_BINARY_DIR})
    set_property(GLOBAL APPEND PROPERTY BITGAUGE_MODULES _${name})
  else()
    set(folder ${CMAKE_CURRENT_SOURCE_DIR}/bitgauge)
  endif()
  set_target_properties(_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
  nanobind_add_stub(_${name}_stub MODULE _${name} OUTPUT ${folder}/_${name}.pyi PYTHON_PATH ${folder} DEPENDS _${name})
endfunction()

bitgauge_add_module(core bitgauge_observe)
bitgauge_add_module(elementwise bitgauge_elementwise)
if(BITGAUGE_ONNX)
  bitgauge_add_module(onnx bitgauge_quantize bitgauge_report)
endif()
