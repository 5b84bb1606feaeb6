#include "base/names.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/failure.h"

namespace streams {
namespace {

using testing::HasSubstr;

template <typename Parse>
std::string refusal(Parse parse, std::string_view text) {
  try {
    parse(text);
  } catch (const Failure& failure) {
    EXPECT_EQ(failure.sqlstate, sqlstate::kInvalidName);
    EXPECT_THAT(failure.message, HasSubstr(std::string(text)));
    EXPECT_FALSE(failure.hint.empty());
    return failure.message;
  }
  return "accepted";
}

TEST(StreamsName, IgnoresCaseQuotesAndOuterSpaces) {
  for (const char* text : {"hq.example.com", "HQ.Example.COM", R"("hq.example.com")", R"("hq"."example".com)",
                           " hq . example\t.com\r\n", R"( " hq.example.com " )"}) {
    EXPECT_EQ(parse_streams_name(text), "HQ.EXAMPLE.COM") << text;
  }
}

TEST(StreamsName, KeepsOtherCharacters) {
  EXPECT_EQ(parse_streams_name("apply$_db#2"), "APPLY$_DB#2");
  EXPECT_EQ(parse_streams_name("10-east wing"), "10-EAST WING");
  EXPECT_EQ(parse_streams_name("zürich"), "ZüRICH");
}

TEST(StreamsName, BlankIsNoName) {
  EXPECT_EQ(parse_streams_name(""), std::nullopt);
  EXPECT_EQ(parse_streams_name(" \t\n"), std::nullopt);
  EXPECT_EQ(parse_qualified_name(" "), std::nullopt);
}

TEST(StreamsName, RefusalsGiveTheCause) {
  for (const char* text : {".", "a.", ".a", "a..b", R"("")", R"(" ")", R"("a..b")"}) {
    EXPECT_THAT(refusal(parse_streams_name, text), HasSubstr("is empty"));
  }
  EXPECT_THAT(refusal(parse_streams_name, R"("a)"), HasSubstr("not closed"));
  EXPECT_THAT(refusal(parse_streams_name, R"(a"b")"), HasSubstr("whole part"));
  EXPECT_THAT(refusal(parse_streams_name, R"("a" b)"), HasSubstr("whole part"));
  EXPECT_THAT(refusal(parse_streams_name, "a@b"), HasSubstr("no link can follow"));
  for (const char* text : {R"("a@b")", R"("a""b")", "a\nb"}) {
    EXPECT_THAT(refusal(parse_streams_name, text), HasSubstr("it holds"));
  }
}

TEST(StreamsName, LimitCountsBytesButNotQuotes) {
  const std::string longest(kMaxNameBytes, 'A');
  EXPECT_EQ(parse_streams_name('"' + longest + '"'), longest);
  EXPECT_THAT(refusal(parse_streams_name, longest + "A"), HasSubstr("too long"));
  EXPECT_THAT(refusal(parse_streams_name, longest.substr(1) + "é"), HasSubstr("too long"));
  EXPECT_THAT(refusal(parse_streams_name, longest.substr(1) + ".A"), HasSubstr("too long"));
  EXPECT_EQ(parse_qualified_name(longest + "." + longest + "@" + longest), (QualifiedName{longest, longest, longest}));
  EXPECT_THAT(refusal(parse_qualified_name, longest + "A.q"), HasSubstr("too long"));
}

TEST(StreamsName, WhatIsShownParsesToItself) {
  constexpr std::string_view kAlphabet = "aaBB..\"\" @\t$";
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string text(random() % 8, ' ');
    for (char& c : text) c = kAlphabet[random() % kAlphabet.size()];
    if (refusal(parse_streams_name, text) != "accepted") continue;
    const auto name = parse_streams_name(text);
    EXPECT_EQ(parse_streams_name(name.value_or("")), name) << text;
    ++accepted;
  }
  EXPECT_GT(accepted, 1000);
}

TEST(QualifiedName, OwnerAndLinkAreOptional) {
  EXPECT_EQ(parse_qualified_name("q"), (QualifiedName{{}, "Q", {}}));
  EXPECT_EQ(parse_qualified_name("Admin.q"), (QualifiedName{"Admin", "Q", {}}));
  EXPECT_EQ(parse_qualified_name("q@east.example.com"), (QualifiedName{{}, "Q", "EAST.EXAMPLE.COM"}));
  EXPECT_EQ(parse_qualified_name(R"( "STRMADMIN" . "APPL_QUEUE" @ oracle.mydomain.com )"),
            (QualifiedName{"STRMADMIN", "APPL_QUEUE", "ORACLE.MYDOMAIN.COM"}));
}

TEST(QualifiedName, QuotesProtectSeparators) {
  EXPECT_EQ(parse_qualified_name(R"("ann@example.com"."hq.com$capq")"),
            (QualifiedName{"ann@example.com", "HQ.COM$CAPQ", {}}));
  EXPECT_EQ(parse_qualified_name(R"(" o""x ".q)"), (QualifiedName{R"( o"x )", "Q", {}}));
}

TEST(QualifiedName, RefusalsGiveTheCause) {
  for (const char* text : {"@link", "q@", ".q", "owner.", R"("".q)"}) {
    EXPECT_THAT(refusal(parse_qualified_name, text), HasSubstr("is empty"));
  }
  EXPECT_THAT(refusal(parse_qualified_name, "a.b.c"), HasSubstr("too many dots"));
  EXPECT_THAT(refusal(parse_qualified_name, "q@a@b"), HasSubstr("no link can follow"));
}

}  // namespace
}  // namespace streams
