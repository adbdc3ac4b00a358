// What the headers of a sound file say.
#pragma once

#include "data/file.h"

namespace bitgauge::data {

/// The libraries read what is left of a truncated file without a word. This knows WAV, Ogg and MP3; a
/// truncated FLAC file shows when its last frame is read.
bool is_cut_short(File& file);

/// By its start. An MP3 file may also begin with padding, so its name counts unless it is plainly another
/// format.
bool is_mp3(File& file, bool is_named_mp3);

}  // namespace bitgauge::data
