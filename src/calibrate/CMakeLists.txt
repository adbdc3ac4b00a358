find_package(ZLIB REQUIRED GLOBAL)

bitgauge_add_layer(calibrate bitgauge_passes bitgauge_runtime)
target_link_libraries(bitgauge_calibrate PRIVATE ZLIB::ZLIB)
