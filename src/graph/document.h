// What a Model holds, and the small helpers that every rewrite of it needs.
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
#include "graph/blob.h"
#include "graph/element_types.h"
#include "graph/parameters.h"

namespace bitgauge::graph {

struct Document {
  onnx::ModelProto proto;
  /// The bytes of the large tensors. In `proto` each looks like external data, located by its index here.
  std::vector<std::shared_ptr<const Blob>> blobs;
  std::vector<std::filesystem::path> files;
  /// The parameters of the Q/DQ nodes that the model came with, by the tensor they apply to.
  std::map<std::string, ActivationParameters> learned_activations;
  std::map<std::string, WeightParameters> learned_weights;

  /// The raw bytes of a tensor; empty if it keeps its values in a typed list.
  std::string_view bytes_of(const onnx::TensorProto& tensor) const;
  void set_bytes(onnx::TensorProto& tensor, std::string bytes);
  /// The blob of a tensor that looks like external data.
  const Blob& blob_of(const onnx::TensorProto& tensor) const;
  void set_blob(onnx::TensorProto& tensor, std::shared_ptr<const Blob> blob);
};

/// The version of the standard operator set, or 0.
int opset_of(const onnx::ModelProto& model);
bool is_standard(const onnx::NodeProto& node);
/// Whether `node` is this standard operator.
bool is(const onnx::NodeProto& node, std::string_view op_type);
/// The empty name if the node has no such input.
const std::string& input_of(const onnx::NodeProto& node, int index);
/// Adds empty inputs up to `index` if it must.
void set_input(onnx::NodeProto& node, int index, const std::string& name);

const onnx::AttributeProto* find_attribute(const onnx::NodeProto& node, std::string_view name);
std::int64_t int_attribute(const onnx::NodeProto& node, std::string_view name, std::int64_t otherwise);
float float_attribute(const onnx::NodeProto& node, std::string_view name, float otherwise);
void remove_attribute(onnx::NodeProto& node, std::string_view name);
void set_attribute(onnx::NodeProto& node, const std::string& name, std::int64_t value);
void set_attribute(onnx::NodeProto& node, const std::string& name, const std::string& value);

/// Visits `graph`, then every graph nested in it.
void for_each_graph(onnx::GraphProto& graph, const std::function<void(onnx::GraphProto&)>& visit);
/// Visits every initializer and tensor attribute, at any depth. Parts of sparse ones go to `visit_sparse`.
void for_each_tensor(onnx::ModelProto& model, const std::function<void(onnx::TensorProto&)>& visit,
                     const std::function<void(onnx::TensorProto&)>& visit_sparse = {});
/// Every name that the graphs nested in `node` read.
std::vector<std::string> captured_by(onnx::NodeProto& node);

/// Removes the elements of a protobuf list for which `unwanted` holds, keeping the order.
template <class List, class Predicate>
void erase_where(List* list, const Predicate& unwanted) {
  int kept = 0;
  for (int i = 0; i < list->size(); ++i) {
    if (!unwanted(list->Get(i))) list->SwapElements(i, kept++);
  }
  list->DeleteSubrange(kept, list->size() - kept);
}

}  // namespace bitgauge::graph
