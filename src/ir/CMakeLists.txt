find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(ONNX 1.22 REQUIRED GLOBAL)

bitgauge_add_layer(ir bitgauge_formats)
target_link_libraries(bitgauge_ir PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
