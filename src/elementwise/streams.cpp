#include "elementwise/streams.h"

namespace bitgauge::elementwise {

Dims leading_strides(const Dims& shape, std::span<const Stream> streams) {
  for (const Stream::Role role : {Stream::Role::write, Stream::Role::read}) {
    for (const Stream& stream : streams) {
      bool whole = stream.role == role;
      for (int axis = 0; whole && axis < shape.size(); ++axis)
        whole = stream.strides[axis] != 0 || shape[axis] == 1;
      if (whole) return stream.strides;
    }
  }
  return contiguous_strides(shape);
}

Stream stream_of(Stream::Role role, const TensorView& tensor, const Dims& shape) {
  // Only a stream that is not read is written to, and those come from writable views.
  Stream stream{role, tensor.dtype, static_cast<std::byte*>(const_cast<void*>(tensor.data)), shape};
  const int missing = shape.size() - tensor.rank();
  for (int axis = 0; axis < shape.size(); ++axis) {
    const bool broadcast = axis < missing || tensor.shape[axis - missing] == 1;
    stream.strides[axis] = broadcast ? 0 : tensor.strides[axis - missing];
  }
  return stream;
}

std::vector<Stream> streams_of(const Dims& shape, const std::vector<Argument>& arguments,
                               const std::vector<MutableTensorView>& results) {
  std::vector<Stream> streams;
  streams.reserve(arguments.size() + results.size());
  for (const Argument& argument : arguments) {
    const auto* number = std::get_if<double>(&argument);
    streams.push_back(number ? stream_of(Stream::Role::read, {number, DType::float64, {}}, shape)
                             : stream_of(Stream::Role::read, std::get<TensorView>(argument), shape));
  }
  const std::int64_t size = element_count(shape);
  for (const MutableTensorView& result : results)
    streams.push_back(
        stream_of(result.size() == size ? Stream::Role::write : Stream::Role::add, result, shape));
  return streams;
}

StridedLoop loop_over(const Dims& shape, std::span<const Stream> streams) {
  std::vector<Dims> strides;
  strides.reserve(streams.size() + 1);
  strides.push_back(leading_strides(shape, streams));
  for (const Stream& stream : streams) strides.push_back(stream.strides);
  return {shape, strides};
}

}  // namespace bitgauge::elementwise
