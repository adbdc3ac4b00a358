option(BITGAUGE_LLVM "Compile elementwise functions for the CPU, where LLVM is found" ON)

bitgauge_add_layer(elementwise bitgauge_device ${CMAKE_DL_LIBS})

if(BITGAUGE_LLVM)
  find_package(LLVM CONFIG QUIET GLOBAL)
endif()
if(BITGAUGE_LLVM AND LLVM_FOUND AND LLVM_VERSION_MAJOR GREATER_EQUAL 22)
  # Static, because Triton and Numba bring other versions of LLVM into the same process.
  llvm_map_components_to_libnames(llvm_libraries orcjit irreader nativecodegen)
  target_link_libraries(bitgauge_elementwise PRIVATE ${llvm_libraries})
  target_include_directories(bitgauge_elementwise SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  set_source_files_properties(cpu/jit_absent.cpp PROPERTIES HEADER_FILE_ONLY ON)
else()
  if(BITGAUGE_LLVM AND SKBUILD)
    # pip hides warnings.
    message(FATAL_ERROR "Could NOT find LLVM: version 22 or later is needed, unless BITGAUGE_LLVM is OFF")
  elseif(BITGAUGE_LLVM)
    message(WARNING "LLVM 22 or later was not found, so elementwise functions will not run on the CPU")
  endif()
  set_source_files_properties(cpu/jit_llvm.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
