if(TARGET bitgauge_plan)
  add_executable(observer_cost EXCLUDE_FROM_ALL observer_cost.cpp)
  target_link_libraries(observer_cost PRIVATE bitgauge_plan)
  set_target_properties(observer_cost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

endif()
