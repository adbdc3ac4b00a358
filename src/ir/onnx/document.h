// A model as protobuf, on its way between a file and the IR, or through libonnx.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bitgauge/tensor.h"
#include "ir/blob.h"
#include "ir/element_types.h"

namespace bitgauge::ir::wire {

struct Document {
  onnx::ModelProto proto;
  /// The bytes of the large tensors. In `proto` each looks like external data, located by its index here.
  std::vector<std::shared_ptr<const Blob>> blobs;
  std::vector<std::filesystem::path> files;

  /// Of a tensor's raw bytes; 0 if it keeps its values in a typed list.
  std::size_t size_of_bytes(const onnx::TensorProto& tensor) const;
  void set_bytes(onnx::TensorProto& tensor, std::string bytes);
  /// The blob of a tensor that looks like external data.
  const std::shared_ptr<const Blob>& blob_of(const onnx::TensorProto& tensor) const;
  void set_blob(onnx::TensorProto& tensor, std::shared_ptr<const Blob> blob);
  /// Moves the bytes of a tensor that has a blob into the protobuf.
  void embed(onnx::TensorProto& tensor) const;
};

/// The version of the standard operator set, or 0.
int opset_of(const onnx::ModelProto& model);
bool is_standard(const onnx::NodeProto& node);

/// Visits `graph`, then every graph nested in it.
void for_each_graph(onnx::GraphProto& graph, const std::function<void(onnx::GraphProto&)>& visit);
/// Visits every initializer and tensor attribute, at any depth. Parts of sparse ones go to `visit_sparse`.
void for_each_tensor(onnx::ModelProto& model, const std::function<void(onnx::TensorProto&)>& visit,
                     const std::function<void(onnx::TensorProto&)>& visit_sparse = {});
void for_each_tensor(onnx::AttributeProto& attribute, const std::function<void(onnx::TensorProto&)>& visit);

}  // namespace bitgauge::ir::wire
