find_package(nlohmann_json REQUIRED GLOBAL)

bitgauge_add_layer(recipe bitgauge_core)
target_link_libraries(bitgauge_recipe PRIVATE nlohmann_json::nlohmann_json)
