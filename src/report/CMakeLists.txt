find_package(nlohmann_json REQUIRED GLOBAL)

bitgauge_add_layer(report bitgauge_targets)
target_link_libraries(bitgauge_report PRIVATE nlohmann_json::nlohmann_json)

# The HTML report is compiled in as one string, in which each {{FILE}} of page.html has become that file.
file(READ html/page.html page)
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/html html/*.css html/*.js)
foreach(part IN LISTS parts ITEMS page.html)
  file(READ html/${part} text)
  string(REPLACE "{{${part}}}" "${text}" page "${page}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS html/${part})
endforeach()
configure_file(html/embedded.cpp.in embedded.cpp @ONLY)
target_sources(bitgauge_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
