find_package(nlohmann_json REQUIRED GLOBAL)

bitgauge_add_layer(report bitgauge_core)
target_link_libraries(bitgauge_report PRIVATE nlohmann_json::nlohmann_json)
