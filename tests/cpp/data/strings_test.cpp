#include "data/fixture.h"

namespace bitgauge::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

/// The bytes of NumPy's type `<U{width}`, or of `>U{width}`.
std::string unicode(const std::vector<std::u32string>& strings, std::size_t width, bool big_endian = false) {
  std::string bytes;
  for (std::u32string text : strings) {
    text.resize(width);
    for (const char32_t point : text) {
      for (int i = 0; i < 4; ++i) bytes += static_cast<char>(point >> 8 * (big_endian ? 3 - i : i));
    }
  }
  return bytes;
}

class Strings : public DataTest {
 protected:
  Strings() { inputs = {{"text", DType::uint32, Dims{-1, -1}, true}}; }

  /// Every string that the first input receives, without its padding.
  std::vector<std::u32string> strings() const {
    std::vector<std::u32string> result;
    for (const data::Batch& batch : read()) {
      const Dims& shape = batch.inputs[0].shape();
      const std::int64_t width = shape[shape.size() - 1];
      const std::vector<std::uint32_t> points = values_of<std::uint32_t>(batch.inputs[0]);
      for (auto first = points.begin(); first != points.end(); first += width) {
        std::u32string& text = result.emplace_back(first, first + width);
        text.erase(text.find_last_not_of(U'\0') + 1);
      }
    }
    return result;
  }
};

TEST_F(Strings, ArriveAsCodePointsFromEveryTypeOfString) {
  const std::vector<std::u32string> texts{U"a/b/c", U"", U"é😀"};
  options.batch = 2;
  for (const std::string& bytes :
       {npy_bytes("<U5", "(3,)", unicode(texts, 5)), npy_bytes(">U5", "(3,)", unicode(texts, 5, true)),
        npy_bytes("|S6", "(3,)", "a/b/c\0\0\0\0\0\0\0é😀"s)}) {
    for (const auto& path : {write("a.npy", bytes), write_npz("a.npz", {{"text", bytes}})}) {
      options.path = path;
      EXPECT_EQ(strings(), texts);
    }
  }
  EXPECT_EQ(read()[0].inputs[0].shape(), (Dims{2, 6}));
}

TEST_F(Strings, FitTheDeclaredShapeAsNumbersDo) {
  const auto shape_for = [&](const std::optional<Dims>& declared) {
    inputs[0].shape = declared;
    return read()[0].inputs[0].shape();
  };
  options.path = write("a.npy", npy_bytes("<U4", "(3,)", unicode({U"a", U"b", U"c"}, 4)));
  EXPECT_EQ(shape_for(Dims{-1}), (Dims{4}));
  EXPECT_EQ(shape_for(std::nullopt), (Dims{1, 4}));
  EXPECT_EQ(shape_for(Dims{-1, 3, -1}), (Dims{1, 3, 4}));
  EXPECT_EQ(shape_for(Dims{2, -1}), (Dims{2, 4}));
  EXPECT_THAT(strings(), ElementsAre(U"a", U"b", U"c", U"c"));
  inputs[0].shape = Dims{-1, 4, -1};
  EXPECT_THAT(reading(), throws("needs shape [N, 4], but", "holds [3]"));
  options.path = write("scalar.npy", npy_bytes("<U4", "()", unicode({U"one"}, 4)));
  EXPECT_EQ(shape_for(Dims{-1}), (Dims{4}));
  EXPECT_EQ(shape_for(std::nullopt), (Dims{4}));
  EXPECT_THAT(strings(), ElementsAre(U"one"));
}

TEST_F(Strings, StayWholeInFortranOrder) {
  inputs[0].shape = Dims{-1, 2, -1};
  write("a.npy", npy_bytes("<U3", "(2, 2)", unicode({U"a", U"ccc", U"bb", U"d"}, 3), true));
  EXPECT_THAT(strings(), ElementsAre(U"a", U"bb", U"ccc", U"d"));
}

TEST_F(Strings, OfFilesWithDifferentWidthsShareABatchHoweverLong) {
  const std::u32string document(70'001, U'x');
  write("0.npy", npy_bytes("<U2", "(1,)", unicode({U"ab"}, 2)));
  write("1.npy", npy_bytes("<U70001", "(2,)", unicode({document, U"c"}, document.size())));
  write("2.npy", npy_bytes("|S1", "(1,)", "d"));
  options.batch = 4;
  EXPECT_EQ(read().size(), 1);
  EXPECT_TRUE(strings() == (std::vector<std::u32string>{U"ab", document, U"c", U"d"}));

  const auto dataset = open();
  write("0.npy", npy_bytes("|S70002", "(1,)", std::string(70'002, 'x')));
  EXPECT_THAT([&] { dataset->stream(4, {})->next(); }, throws("0.npy", "changed"));
}

TEST_F(Strings, AreNotMixedUpWithNumbersOrBrokenText) {
  const auto attempt = [&](const char* type, const std::string& bytes) {
    options.path = write("a.npy", npy_bytes(type, "(1,)", bytes));
    return reading();
  };
  EXPECT_THAT(attempt("<u4", "abcd"), throws("\"text\" needs strings", "a.npy\" holds uint32"));
  EXPECT_THAT(attempt("|O", "data"), throws("a.npy", "astype(str)"));
  EXPECT_THAT(attempt("|S4", "caf\xE9"), throws("a.npy", "not UTF-8"));
  EXPECT_THAT(attempt("|S4", "\xE9tat"), throws("a.npy", "not UTF-8"));
  EXPECT_THAT(attempt("<U1", bytes_of<int>({0xDC80})), throws("a.npy", "U+DC80"));
  EXPECT_THAT(attempt("<U1", bytes_of<int>({0x110000})), throws("a.npy", "U+110000"));
  EXPECT_THAT(attempt("<U2", "abcd"), throws("a.npy", "truncated", "8 bytes"));
  for (const char* type : {"<U", "<U0", "<U-1", "<U1x", "<U99999999999"}) {
    EXPECT_THAT(attempt(type, "abcd"), throws("a.npy", "damaged")) << type;
  }
  inputs = {{"ids", DType::uint32, Dims{-1, -1}}};
  EXPECT_THAT(attempt("<U1", unicode({U"a"}, 1)), throws("\"ids\" needs uint32", "a.npy\" holds strings"));
}

}  // namespace
}  // namespace bitgauge::test
