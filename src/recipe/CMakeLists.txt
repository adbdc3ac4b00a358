find_package(nlohmann_json REQUIRED GLOBAL)
find_package(ZLIB REQUIRED GLOBAL)

bitgauge_add_layer(recipe bitgauge_ir)
target_link_libraries(bitgauge_recipe PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
