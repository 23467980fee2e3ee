#include "base/text.h"

#include <gtest/gtest.h>

#include "base/units.h"

namespace gpudiag {
namespace {

TEST(FindText, AgreesWithTheStandardSearchAtEveryPlaceAndLength) {
  for (const std::string_view part : {"", "b", "ab", "abb", "a\377b", "abababababababababb"}) {
    for (size_t size = 0; size < 70; ++size) {
      for (size_t at = 0; at <= size; ++at) {
        std::string text;
        while (text.size() < size) text += text.size() % 3 == 2 ? 'b' : 'a';
        text.replace(at, part.size(), part).resize(size);
        ASSERT_EQ(find_text(text, part), text.find(part)) << text << " " << part;
      }
    }
  }
}

TEST(Printable, EscapesControlsAndInvalidBytesButKeepsLetters) {
  EXPECT_EQ(printable("a\x1b[2J\xff\xc3\xa9"), "a\\x1b[2J\\xff\xc3\xa9");
}

TEST(Wrap, IndentsLaterLinesUnderThePrefix) {
  EXPECT_EQ(wrap("one two three", 9, "> "), "> one two\n  three\n");
}

TEST(Wrap, KeepsANumberWithItsUnit) { EXPECT_EQ(wrap("up to 146 ms.", 10), "up to\n146 ms.\n"); }

TEST(Units, AreWrittenAsTheManualSays) {
  EXPECT_EQ(format_duration(7'900), "7.9 us");
  EXPECT_EQ(format_bytes(64 * kMiB), "64 MiB");
  EXPECT_EQ(format_rate(27.7e9), "27.7 GB/s");
  EXPECT_EQ(format_count(48'210, "launch", "launches"), "48,210 launches");
}

TEST(Units, AreReadOrRefused) {
  EXPECT_EQ(parse_duration_ns("0.1").value(), 100 * kMillisecond);
  EXPECT_EQ(parse_duration_ns("10m").value(), 600 * kSecond);
  EXPECT_EQ(parse_size_bytes("1.5GiB").value(), 1536 * kMiB);
  for (const char* bad : {"", "-1", "nan", "1e99", "3 parsecs"}) {
    EXPECT_FALSE(parse_duration_ns(bad)) << bad;
    EXPECT_FALSE(parse_size_bytes(bad)) << bad;
  }
}

}  // namespace
}  // namespace gpudiag
