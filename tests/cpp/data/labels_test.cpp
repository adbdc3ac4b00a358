#include "data/labels.h"

#include "data/fixture.h"

namespace bitgauge::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

class Labels : public DataTest {
 protected:
  void use_images(std::initializer_list<std::string> names) {
    inputs = {{"x", DType::uint8, Dims{-1, 3, 2, 2}}};
    options.path = folder / "val";
    for (const std::string& name : names) write("val/" + name, plain_png(0));
  }

  void use_three_samples() {
    inputs = {{"x", DType::float32, Dims{-1, 2}}};
    options.path = write("a.npy", counting_npy({3, 2}));
  }

  std::vector<std::int64_t> labels(const std::string& text) const {
    return data::read_labels(write("labels.csv", text), *open());
  }

  void expect_refusal(const std::string& text, const std::string& message) const {
    EXPECT_THAT([&] { labels(text); }, throws("labels.csv", message)) << text;
  }
};

TEST_F(Labels, ForImagesInAnySpelling) {
  use_images({"a.png", "sub/b c.png"});
  for (const std::string& text : {
           "file,label\na.png,3\nsub/b c.png,7\n"s,
           "sub/b c.png,7\na.png,3"s,
           "\xEF\xBB\xBF\"File name\";\"Class\"\r\n\r\na.png; 3;\r\n;;\r\n\"sub/b c.png\";\"7\"\r\n"s,
           "label\tfile\r3\ta.png\r7\tsub\\b c.png\r"s,
           "3,a.png\n7,b c.png\n"s,
           "a.png 3\nsub/b c.png   7\n"s,
           "Export 2024\nfile,label\n./a.png,3.0\nfile,label\nsub/b c.png,7\nother.png,1\n"s,
           ",path,width,label\n0,/data/val/a.png,640,3\n1,/data/val/sub/b c.png,480,7\n"s,
           "id,label,label_id\na,cat,3\nb c,\"dog, \"\"big\"\"\",7\n"s,
       }) {
    EXPECT_THAT(labels(text), ElementsAre(3, 7)) << text;
  }
}

TEST_F(Labels, InUtf16) {
  use_images({"\xC3\xA9.png"});
  EXPECT_THAT(labels("\xFF\xFE\xE9\0.\0p\0n\0g\0\t\0005\0"s), ElementsAre(5));
}

TEST_F(Labels, ComposedAndDecomposedNamesMatch) {
  use_images({"e\u0301t\u00E9/a.png", "\uD55C.png", "\xE9.png"});
  EXPECT_THAT(labels("\u00E9te\u0301/a.png,3\na.png,1\n\u1112\u1161\u11AB,7\n\xE9.png,5\n"),
              ElementsAre(3, 5, 7));
}

TEST_F(Labels, NamesThatDifferOnlyInCompositionKeepTheirOwnRows) {
  use_images({"e\u0301.png", "\u00E9.png"});
  EXPECT_THAT(labels("\u00E9.png,3\ne\u0301.png,7\n"), ElementsAre(7, 3));
}

TEST_F(Labels, ABaseNameCountsOnlyWhereItIsUnique) {
  use_images({"1.png", "cat/1.png"});
  EXPECT_THAT(labels("cat/1.png,7\n1.png,3\n"), ElementsAre(3, 7));
  expect_refusal("1.png,3\n", "no label for \"cat/1.png\"");
  expect_refusal("cat/1.png,7\n", "no label for \"1.png\"");
}

TEST_F(Labels, ForArraysInAnySpelling) {
  use_three_samples();
  for (const char* text : {"5\n0\n9\n", "label\r\n5\r\n\r\n0\r\n9", "5.0e+00\n0.0e+00\n9.0e+00\n",
                           "2,9\n0,5\n1,0\n", "label;index\n9;2\n5;0\n0;1\n", "id,y\n1,5\n2,0\n3,9\n",
                           "x.jpg,5\ny.jpg,0\nz.jpg,9\n", ",0\n0,5\n1,0\n2,9\n"}) {
    EXPECT_THAT(labels(text), ElementsAre(5, 0, 9)) << text;
  }
}

TEST_F(Labels, ForAFolderOfSingleSamplesGoByName) {
  inputs = {{"x", DType::float32, Dims{-1, 2}}};
  for (const char* name : {"a.npy", "b.npy"}) write(name, counting_npy({2}));
  EXPECT_THAT(labels("b.npy,7\na.npy,3\n"), ElementsAre(3, 7));
}

TEST_F(Labels, WhatIsWrongOrAmbiguousIsRefused) {
  use_images({"a.png", "b.png"});
  expect_refusal("", "no labels");
  expect_refusal("a.png,cat\nb.png,dog\n", "class index");
  expect_refusal("a.png,1\n\nb.png,-1\n", "line 3");
  expect_refusal("a.png,1\nb.png,2.5\n", "\"2.5\"");
  expect_refusal("a.png,1\nb.png,2\na.png,3\n", "1 on line 1 and 3 on line 3");
  expect_refusal("a.png,1,640\nb.png,2,480\n", "which column");
  expect_refusal("a.png,1\n\"b.png,2\n", "line 2");
  expect_refusal("1\n2\n", "file,label");
  expect_refusal(plain_png(0), "not a text file");

  use_three_samples();
  expect_refusal("1\n2\n", "2 labels, but the data holds 3");
  expect_refusal("0,1\n1,1\n1,2\n", "line 3");
}

TEST_F(Labels, IndicesAreNotTakenForALostColumnOfLabels) {
  use_three_samples();
  for (const char* text : {"0\n1\n2\n", "3\n1\n2\n", "0,\n1,\n2,\n", "index,label\n0\n1\n2\n"})
    expect_refusal(text, "lost its labels");
  expect_refusal("Index\n10\n11\n12\n", "only one called \"Index\"");
  expect_refusal("index,label\n0,\n1,\n2,\n", "line 2");
  EXPECT_THAT(labels("label\n0\n1\n2\n"), ElementsAre(0, 1, 2));
  EXPECT_THAT(labels("0,0\n1,1\n2,2\n"), ElementsAre(0, 1, 2));

  use_images({"a.png", "b.png", "c.png"});
  expect_refusal(",file\n0,a.png\n1,b.png\n2,c.png\n", "lost its labels");
  expect_refusal("file,id\na.png,7\nb.png,8\nc.png,9\n", "only one called \"id\"");
  EXPECT_THAT(labels("a.png,0\nb.png,1\nc.png,2\n"), ElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace bitgauge::test
