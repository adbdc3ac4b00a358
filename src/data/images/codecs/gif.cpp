#include <gif_lib.h>

#include <algorithm>
#include <memory>
#include <span>

#include "data/images/codecs/decoder.h"
#include "data/images/codecs/palette.h"

namespace bitgauge::data {
namespace {

struct Source {
  std::string_view rest;
  bool overrun = false;
};

int on_read(GifFileType* gif, GifByteType* to, int count) {
  Source& source = *static_cast<Source*>(gif->UserData);
  const auto copied = static_cast<int>(source.rest.copy(reinterpret_cast<char*>(to), count));
  source.rest.remove_prefix(copied);
  source.overrun |= copied < count;
  return copied;
}

struct Close {
  void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
};

/// Without colours, an index is a shade of grey.
Palette palette_of(const GifFileType& gif) {
  const ColorMapObject* map = gif.Image.ColorMap != nullptr ? gif.Image.ColorMap : gif.SColorMap;
  Palette palette{};
  for (int i = 0; i < std::ssize(palette); ++i) {
    if (map == nullptr) {
      palette[i].fill(i);
    } else if (i < map->ColorCount) {
      palette[i] = {map->Colors[i].Red, map->Colors[i].Green, map->Colors[i].Blue};
    }
  }
  return palette;
}

/// The rows of a frame come in one pass, or in four if it is interlaced.
struct Pass {
  int first;
  int step;
};
constexpr std::array<Pass, 1> plain_passes{{{0, 1}}};
constexpr std::array<Pass, 4> interlaced_passes{{{0, 8}, {4, 8}, {2, 4}, {1, 2}}};

}  // namespace

Image decode_gif(std::string_view bytes, const std::string& name, const ChooseRegion& choose) {
  Source source{bytes};
  int error = 0;
  const std::unique_ptr<GifFileType, Close> gif(DGifOpen(&source, on_read, &error));
  const auto require = [&](int status) {
    if (status == GIF_OK) return;
    const char* cause = GifErrorString(gif ? gif->Error : error);
    refuse_image("GIF", name, source.overrun ? truncated : cause != nullptr ? cause : "it is damaged");
  };
  require(gif ? GIF_OK : GIF_ERROR);

  GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
  while (true) {
    GifRecordType record{};
    require(DGifGetRecordType(gif.get(), &record));
    if (record == IMAGE_DESC_RECORD_TYPE) break;
    if (record != EXTENSION_RECORD_TYPE) refuse_image("GIF", name, "it has no frame");
    int code = 0;
    GifByteType* block = nullptr;
    require(DGifGetExtension(gif.get(), &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) DGifExtensionToGCB(block[0], block + 1, &control);
    while (block != nullptr) require(DGifGetExtensionNext(gif.get(), &block));
  }
  require(DGifGetImageDesc(gif.get()));
  const GifImageDesc& frame = gif->Image;
  check_pixel_count({frame.Height, frame.Width}, name);
  const Size size{std::max(gif->SHeight, frame.Top + frame.Height),
                  std::max(gif->SWidth, frame.Left + frame.Width)};
  check_pixel_count(size, name);

  // What the frame leaves bare is transparent, or else has the first colour, as in Pillow.
  Image indices(size, 1);
  indices.fill(std::max(control.TransparentColor, 0));
  for (const Pass& pass : frame.Interlace ? std::span<const Pass>(interlaced_passes) : plain_passes) {
    for (int y = pass.first; y < frame.Height; y += pass.step)
      require(DGifGetLine(gif.get(), indices.row(frame.Top + y) + frame.Left, frame.Width));
  }
  return colours_of(chosen_part(std::move(indices), {}, choose), palette_of(*gif));
}

}  // namespace bitgauge::data
