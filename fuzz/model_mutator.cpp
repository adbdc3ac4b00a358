// Mutates a model as a graph. Changed bytes seldom parse, and more seldom give a tensor as many values as its
// shape asks for, so they would not reach the rewrites.
#include <onnx/defs/schema.h>

#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "ir/onnx/document.h"
#include "model_input.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace bitgauge::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr auto integers =
    std::to_array<std::int64_t>({0,  1,  1,  2,  2,   3,   4,  6,  7,    9,       10,        11,
                                 13, 16, 18, 21, 127, 255, -1, -2, -128, 1 << 24, INT64_MAX, INT64_MIN});
constexpr auto reals =
    std::to_array<float>({0, 1, -1, 0.5, 2, 6, 1e-7, 1e-44, -1e4, 3e38, -3e38, INFINITY, -INFINITY, NAN});

void set_input(onnx::NodeProto& node, int index, const std::string& tensor) {
  while (node.input_size() <= index) node.add_input();
  node.set_input(index, tensor);
}

class Mutator {
 public:
  Mutator(onnx::ModelProto& model, unsigned seed)
      : model_(model), graph_(*model.mutable_graph()), random_(seed) {
    survey(model);
  }

  void mutate() {
    const bool has_both = graph_.node_size() > 0 && graph_.initializer_size() > 0;
    switch (has_both ? below(10) : 9) {
      case 0:
        return insert_node();
      case 1:
        return reshape(pick(*graph_.mutable_initializer()));
      case 2:
        return add_attribute(pick(*graph_.mutable_node()));
      case 3:
        return set_input(pick(*graph_.mutable_node()), below(3), earlier_tensor(graph_.node_size()));
      case 4:
        return bypass(below(graph_.node_size()));
      default:
        return change_field(*pick(messages_));
    }
  }

 private:
  int below(int count) { return static_cast<int>(random_() % count); }
  template <class List>
  auto pick(List& list) -> decltype(list[0]) {
    return list[below(static_cast<int>(list.size()))];
  }

  /// Collects every message and every word, from which the mutations choose.
  void survey(Message& message) {
    messages_.push_back(&message);
    const auto& fields = *message.GetReflection();
    std::vector<const FieldDescriptor*> present;
    fields.ListFields(message, &present);
    for (const FieldDescriptor* field : present) {
      const bool list = field->is_repeated();
      for (int i = 0; i < (list ? fields.FieldSize(message, field) : 1); ++i) {
        if (field->message_type() != nullptr) {
          survey(*(list ? fields.MutableRepeatedMessage(&message, field, i)
                        : fields.MutableMessage(&message, field)));
        } else if (field->type() == FieldDescriptor::TYPE_STRING) {
          words_.push_back(list ? fields.GetRepeatedString(message, field, i)
                                : fields.GetString(message, field));
        }
      }
    }
  }

  std::string new_name() { return "n" + std::to_string(below(1000)); }

  /// A constant, or the output of one of the first `nodes` nodes.
  std::string earlier_tensor(int nodes) {
    const onnx::NodeProto& node = graph_.node(below(nodes));
    return below(2) == 0 || node.output().empty() ? pick(graph_.initializer()).name() : node.output(0);
  }

  const onnx::OpSchema* schema_of(const onnx::NodeProto& node) const {
    return onnx::OpSchemaRegistry::Schema(node.op_type(), ir::wire::opset_of(model_));
  }

  /// Puts an operator that the model has, or that the rewrites know, after a node.
  void insert_node() {
    static constexpr std::array known{"Identity",  "Relu",    "Clip",    "Add",     "Mul",
                                      "Div",       "Sub",     "MatMul",  "Gemm",    "Conv",
                                      "Transpose", "Gather",  "Reshape", "Flatten", "Softmax",
                                      "Sigmoid",   "Dropout", "Squeeze", "Split",   "Where"};
    const int before = below(graph_.node_size());
    if (graph_.node(before).output().empty()) return;
    onnx::NodeProto node;
    if (below(3) == 0) {
      node = pick(graph_.node());
    } else {
      node.set_op_type(pick(known));
    }
    node.clear_name();
    node.clear_output();
    node.add_output(graph_.node(before).output(0));
    set_input(node, 0, new_name());
    graph_.mutable_node(before)->set_output(0, node.input(0));
    const onnx::OpSchema* schema = schema_of(node);
    while (schema != nullptr && node.input_size() < schema->min_input())
      node.add_input(earlier_tensor(before + 1));
    *graph_.add_node() = node;
    for (int i = graph_.node_size() - 1; i > before + 1; --i) graph_.mutable_node()->SwapElements(i, i - 1);
  }

  void bypass(int index) {
    const onnx::NodeProto node = graph_.node(index);
    if (node.output().empty()) return;
    graph_.mutable_node()->DeleteSubrange(index, 1);
    const std::string input = node.input().empty() ? "" : node.input(0);
    for (onnx::NodeProto& reader : *graph_.mutable_node())
      std::ranges::replace(*reader.mutable_input(), node.output(0), input);
  }

  /// Gives a tensor another shape or type, and as many values as they need.
  void reshape(onnx::TensorProto& tensor) {
    std::vector<std::int64_t> dims(tensor.dims().begin(), tensor.dims().end());
    dims.resize(std::min<std::size_t>(below(2) == 0 ? dims.size() : below(5), 5), 1);
    if (!dims.empty() && below(2) == 0) pick(dims) = below(5);
    const DType dtype = below(4) == 0 ? static_cast<DType>(below(13))
                                      : ir::dtype_of(tensor.data_type()).value_or(DType::float32);
    onnx::TensorProto result;
    result.set_name(tensor.name());
    result.set_data_type(ir::onnx_type_of(dtype));
    std::int64_t count = 1;
    for (const std::int64_t length : dims) {
      result.add_dims(std::clamp<std::int64_t>(length, 0, 8));
      count *= *result.dims().rbegin();
    }
    for (const bool wild = below(3) == 0; count > 0; --count) {
      const float real = wild ? pick(reals) : static_cast<float>(below(40) - 10) / 8;
      const std::int64_t integer = wild ? pick(integers) : below(5) - 1;
      const void* const value = dtype == DType::float32 ? static_cast<const void*>(&real) : &integer;
      result.mutable_raw_data()->append(static_cast<const char*>(value), size_of(dtype));
    }
    tensor = result;
  }

  void add_attribute(onnx::NodeProto& node) {
    const onnx::OpSchema* schema = schema_of(node);
    if (schema == nullptr || schema->attributes().empty()) return;
    const auto& wanted =
        std::next(schema->attributes().begin(), below(static_cast<int>(schema->attributes().size())))->second;
    auto& attributes = *node.mutable_attribute();
    const auto earlier = std::ranges::find(attributes, wanted.name, &onnx::AttributeProto::name);
    if (earlier != attributes.end()) attributes.erase(earlier);
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(wanted.name);
    attribute.set_type(wanted.type);
    if (wanted.type == onnx::AttributeProto::INT) attribute.set_i(pick(integers));
    if (wanted.type == onnx::AttributeProto::FLOAT) attribute.set_f(pick(reals));
    if (wanted.type == onnx::AttributeProto::STRING) attribute.set_s(pick(words_));
    for (int count = below(5); count > 0 && wanted.type == onnx::AttributeProto::INTS; --count)
      attribute.add_ints(below(8) == 0 ? pick(integers) : below(3));
  }

  /// Clears, sets or lengthens any one field.
  void change_field(Message& message) {
    const auto& fields = *message.GetReflection();
    std::vector<const FieldDescriptor*> present;
    fields.ListFields(message, &present);
    const auto& type = *message.GetDescriptor();
    const FieldDescriptor* field =
        present.empty() || below(4) == 0 ? type.field(below(type.field_count())) : pick(present);
    const bool list = field->is_repeated();
    const int size = list ? fields.FieldSize(message, field) : 0;
    if (below(8) == 0)
      return size > 0 ? fields.RemoveLast(&message, field) : fields.ClearField(&message, field);

    // A list gets a new last element, which may then take the place of another.
    using Reflection = google::protobuf::Reflection;
    const auto put = [&](auto add, auto set, auto value) {
      (fields.*(list ? add : set))(&message, field, value);
    };
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        put(&Reflection::AddInt32, &Reflection::SetInt32, static_cast<std::int32_t>(pick(integers)));
        break;
      case FieldDescriptor::CPPTYPE_INT64:
        put(&Reflection::AddInt64, &Reflection::SetInt64, pick(integers));
        break;
      case FieldDescriptor::CPPTYPE_FLOAT:
        put(&Reflection::AddFloat, &Reflection::SetFloat, pick(reals));
        break;
      case FieldDescriptor::CPPTYPE_ENUM:
        put(&Reflection::AddEnumValue, &Reflection::SetEnumValue, below(field->enum_type()->value_count()));
        break;
      case FieldDescriptor::CPPTYPE_STRING:
        list ? fields.AddString(&message, field, pick(words_))
             : fields.SetString(&message, field, pick(words_));
        break;
      case FieldDescriptor::CPPTYPE_MESSAGE:
        copy_another(*field, message);
        break;
      default:
        return;
    }
    if (size == 0 || below(3) == 0) return;
    fields.SwapElements(&message, field, below(size), size);
    fields.RemoveLast(&message, field);
  }

  void copy_another(const FieldDescriptor& field, Message& message) {
    std::vector<Message*> alike = messages_;
    std::erase_if(alike, [&](Message* other) { return other->GetDescriptor() != field.message_type(); });
    const std::string bytes = alike.empty() ? "" : pick(alike)->SerializeAsString();
    const auto& fields = *message.GetReflection();
    Message& target = *(field.is_repeated() ? fields.AddMessage(&message, &field)
                                            : fields.MutableMessage(&message, &field));
    if (!target.ParseFromString(bytes)) target.Clear();
  }

  onnx::ModelProto& model_;
  onnx::GraphProto& graph_;
  std::minstd_rand random_;
  std::vector<Message*> messages_;
  std::vector<std::string> words_{"", "ai.onnx", "location", "offset", "length", "weights", "nearest", "4"};
};

}  // namespace
}  // namespace bitgauge::fuzz

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const std::optional<onnx::ModelProto> text = bitgauge::fuzz::model_from_text(bytes);
  onnx::ModelProto model = text.value_or(onnx::ModelProto());
  if (!text && (seed % 16 == 0 || !model.ParseFromString(bytes))) return LLVMFuzzerMutate(data, size, most);
  bitgauge::fuzz::Mutator(model, seed).mutate();
  const std::string result = model.SerializeAsString();
  return result.size() <= most ? result.copy(reinterpret_cast<char*>(data), most) : size;
}
