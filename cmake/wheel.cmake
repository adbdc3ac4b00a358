# What a wheel holds: the extension modules, their stubs and the command. tools/build_backend.py adds the shared
# libraries afterwards.
include(CheckLinkerFlag)

# Otherwise pip would succeed, and the first elementwise function fail.
get_directory_property(llvm_version DIRECTORY src/elementwise DEFINITION LLVM_VERSION_MAJOR)
if(BITGAUGE_LLVM AND NOT llvm_version GREATER_EQUAL 22)
  message(FATAL_ERROR "Could NOT find LLVM 22 or later; -DBITGAUGE_LLVM=OFF builds without it")
endif()

check_linker_flag(CXX -static-libstdc++ BITGAUGE_HAS_STATIC_LIBSTDCXX)

# The environment's libsoxr links OpenMP. This puts a copy that does not where auditwheel looks first.
if(TARGET bitgauge_data AND CMAKE_BUILD_RPATH)
  find_program(BITGAUGE_PATCHELF patchelf REQUIRED)
  set(folder ${PROJECT_BINARY_DIR}/soxr)
  file(CONFIGURE OUTPUT soxr.map CONTENT "GOMP_4.0 {}; OMP_1.0 {}; OMP_3.0 {};\n")
  add_library(soxr_serial SHARED python/bindings/wheel/soxr_serial.cpp)
  set_target_properties(soxr_serial PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} CXX_VISIBILITY_PRESET default)
  target_link_options(soxr_serial PRIVATE -nostdlib LINKER:--version-script=${PROJECT_BINARY_DIR}/soxr.map)
  add_custom_command(TARGET soxr_serial POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -E copy ${BITGAUGE_LIBSOXR} ${folder}/libsoxr.so.0
    COMMAND ${BITGAUGE_PATCHELF} --replace-needed libgomp.so.1 libsoxr_serial.so ${folder}/libsoxr.so.0
    COMMAND ${BITGAUGE_PATCHELF} --set-rpath $ORIGIN ${folder}/libsoxr.so.0)
  list(PREPEND CMAKE_BUILD_RPATH ${folder})
endif()

function(bitgauge_install_in_wheel target folder)
  # The compiler's libstdc++ is newer than that of many systems, and theirs is loaded first.
  if(BITGAUGE_HAS_STATIC_LIBSTDCXX)
    target_link_options(${target} PRIVATE -static-libstdc++)
  endif()
  target_link_options(${target} PRIVATE LINKER:--as-needed,--exclude-libs,ALL,--gc-sections)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON INSTALL_RPATH "${CMAKE_BUILD_RPATH}")
  install(TARGETS ${target} DESTINATION ${folder})
endfunction()

add_library(bitgauge_openmp OBJECT python/bindings/wheel/openmp.cpp)
# Any other exported symbol could meet its namesake in PyTorch, ONNX or ONNX Runtime.
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit_*; local: *; };\n")

get_property(modules GLOBAL PROPERTY BITGAUGE_MODULES)
foreach(module IN LISTS modules)
  target_link_libraries(${module} PRIVATE bitgauge_openmp)
  target_link_options(${module} PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map)
  bitgauge_install_in_wheel(${module} bitgauge)
  install(FILES ${PROJECT_BINARY_DIR}/python/${module}.pyi DESTINATION bitgauge)
endforeach()

install(FILES python/_bitgauge_command.py DESTINATION .)
if(TARGET bitgauge)
  bitgauge_install_in_wheel(bitgauge bitgauge/bin)
  bitgauge_install_in_wheel(bitgauge_operator_library bitgauge/bin)
endif()

# The terms of the static CUDA runtime differ between releases, so they come from the toolkit that supplies it.
if(BITGAUGE_WITH_CUDA)
  set(toolkit ${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT})
  set(packaged nvidia_cuda_runtime*.dist-info/licenses/License.txt)
  file(GLOB terms ${toolkit}/EULA.txt ${toolkit}/*/${packaged} ${toolkit}/../../${packaged})
  list(POP_FRONT terms first)
  set(BITGAUGE_CUDA_LICENSE "${first}" CACHE FILEPATH "The CUDA Toolkit's end user license agreement")
  if(BITGAUGE_CUDA_LICENSE)
    install(FILES ${BITGAUGE_CUDA_LICENSE} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/licenses RENAME cuda.txt)
  else()
    message(WARNING "${toolkit} has no EULA.txt; set BITGAUGE_CUDA_LICENSE to it before you pass this wheel on")
  endif()
endif()
