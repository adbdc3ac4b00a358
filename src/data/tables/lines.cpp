#include "data/tables/lines.h"

#include "core/fail.h"
#include "data/size_limits.h"

namespace bitgauge::data {
namespace {

using namespace std::string_view_literals;

constexpr std::int64_t block_bytes = 65'536;
constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

}  // namespace

Lines::Lines(const std::filesystem::path& path) : file_(path) {
  const bool big_endian = ahead().starts_with("\xFE\xFF");
  if (!big_endian && !ahead().starts_with("\xFF\xFE")) return;
  line_feed_ = big_endian ? "\0\n"sv : "\n\0"sv;
  carriage_return_ = big_endian ? "\0\r"sv : "\r\0"sv;
  const iconv_t converter = ::iconv_open("UTF-8", big_endian ? "UTF-16BE" : "UTF-16LE");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    fail("{} is UTF-16, which this system cannot convert; save it as UTF-8", file_.name());
  }
  from_utf16_.reset(converter);
}

std::string_view Lines::ahead() {
  if (place_.offset < block_offset_ || place_.offset >= block_offset_ + std::ssize(block_)) {
    block_offset_ = place_.offset;
    block_ = file_.read_text(block_offset_, block_bytes);
  }
  return std::string_view(block_).substr(place_.offset - block_offset_);
}

std::optional<std::string> Lines::next() {
  if (place_.offset >= file_.size()) return std::nullopt;
  const std::size_t unit = line_feed_.size();
  const std::size_t low_byte = line_feed_.find('\n');
  const auto ends_line = [&](std::string_view letter) {
    return letter.size() == unit && static_cast<unsigned char>(letter[low_byte]) <= '\r' &&
           (letter == line_feed_ || letter == carriage_return_);
  };
  std::string bytes;
  for (std::string_view rest = ahead(); !rest.empty() && !ends_line(rest.substr(0, unit)); rest = ahead()) {
    std::size_t length = 0;
    while (length < rest.size() && !ends_line(rest.substr(length, unit))) length += unit;
    rest = rest.substr(0, length);
    bytes += rest;
    place_.offset += std::ssize(rest);
    if (std::ssize(bytes) > limits::row_bytes) {
      fail("{} is longer than the limit of {} MiB", describe(place_.line),
           limits::row_bytes / limits::mebibyte);
    }
  }
  for (const std::string_view end : {carriage_return_, line_feed_}) {
    if (ahead().starts_with(end)) place_.offset += std::ssize(end);
  }
  std::string line = from_utf16_ ? decode(std::move(bytes)) : std::move(bytes);
  if (line.find('\0') != std::string::npos) fail("{} is not a text file; save it as UTF-8", file_.name());
  // Files that were joined end to end have a mark in the middle.
  if (line.starts_with(utf8_mark)) line.erase(0, utf8_mark.size());
  ++place_.line;
  return line;
}

std::string Lines::decode(std::string bytes) const {
  // A tool that knows nothing of UTF-16 ends a file with a line feed of one byte.
  if (bytes.size() % 2 == 1 && bytes.ends_with('\n')) bytes.pop_back();
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  ::iconv(from_utf16_.get(), &from, &unread, &to, &room);
  if (unread != 0) fail("{} is truncated or not valid UTF-16; save it as UTF-8", describe(place_.line));
  text.resize(text.size() - room);
  return text;
}

std::string Lines::describe(std::int64_t line) const {
  return fmt::format("line {} of {}", line, file_.name());
}

}  // namespace bitgauge::data
