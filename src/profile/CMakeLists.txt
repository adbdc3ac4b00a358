find_package(nlohmann_json REQUIRED GLOBAL)

bitgauge_add_layer(profile bitgauge_quantize)
target_link_libraries(bitgauge_profile PRIVATE nlohmann_json::nlohmann_json)
