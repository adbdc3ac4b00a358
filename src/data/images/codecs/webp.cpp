#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "data/images/codecs/decoder.h"

namespace bitgauge::data {
namespace {

Orientation orientation_of(const WebPDemuxer* chunks) {
  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(chunks, "EXIF", 1, &found) == 0) return {};
  std::string_view exif(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  // Some programs copy it from a JPEG file, prefix and all.
  if (exif.starts_with(exif_prefix)) exif.remove_prefix(exif_prefix.size());
  return Orientation::from_exif(exif);
}

}  // namespace

Image decode_webp(std::string_view bytes, const std::string& name, const ChooseRegion& choose) {
  const WebPData data{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemuxPartial(&data, &state),
                                                                        WebPDemuxDelete);
  if (state != WEBP_DEMUX_DONE || !chunks) {
    constexpr std::size_t riff_header_bytes = 8;
    const bool cut = little_endian(bytes.substr(4, 4)) + riff_header_bytes > bytes.size();
    refuse_image("WebP", name, cut ? truncated : "its chunks are damaged");
  }
  const Size size{WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT),
                  WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH)};
  check_pixel_count(size, name);

  // A still image is an animation of one frame.
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> frames(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  std::uint8_t* rgba = nullptr;
  int time = 0;
  if (!frames || WebPAnimDecoderGetNext(frames.get(), &rgba, &time) == 0)
    refuse_image("WebP", name, "its pixels are damaged");

  Image image(size, 3);
  for (std::int64_t y = 0; y < size.height; ++y) {
    for (std::int64_t x = 0; x < size.width; ++x, rgba += 4) std::copy_n(rgba, 3, image.row(y) + 3 * x);
  }
  return chosen_part(std::move(image), orientation_of(chunks.get()), choose);
}

}  // namespace bitgauge::data
