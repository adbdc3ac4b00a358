find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(ONNX 1.22 REQUIRED GLOBAL)

bitgauge_add_layer(graph bitgauge_observe)
target_link_libraries(bitgauge_graph PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
