# bitgauge_install_in_wheel(TARGET): puts an extension module into a wheel that works outside the environment
# that built it. The shared libraries it needs travel in bitgauge/lib, except those that must be the system's:
# the C and C++ runtimes, and OpenMP, whose threads are shared with PyTorch.
function(bitgauge_install_in_wheel target)
  # The compiler's libstdc++ is newer than that of many systems, and theirs is loaded first.
  target_link_options(${target} PRIVATE -static-libstdc++)
  install(TARGETS ${target} RUNTIME_DEPENDENCY_SET ${target}_needs LIBRARY DESTINATION bitgauge COMPONENT python)
  install(RUNTIME_DEPENDENCY_SET ${target}_needs DESTINATION bitgauge/lib COMPONENT python
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|gomp|omp)\\.so")
  # INSTALL_RPATH would keep the path to its own environment that a conda compiler adds.
  install(CODE "file(RPATH_SET FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/bitgauge/$<TARGET_FILE_NAME:${target}>\"
    NEW_RPATH \"\$ORIGIN/lib\")" COMPONENT python)
endfunction()
