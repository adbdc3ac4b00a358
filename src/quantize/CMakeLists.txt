find_package(ZLIB REQUIRED GLOBAL)

bitgauge_add_layer(quantize bitgauge_data bitgauge_engine bitgauge_report)
target_link_libraries(bitgauge_quantize PRIVATE ZLIB::ZLIB)
