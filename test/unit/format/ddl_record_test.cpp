#include "format/ddl_record.h"

#include <gtest/gtest.h>

#include "base/failure.h"
#include "format/wire.h"

namespace streams::format {
namespace {

DdlRecord sample() {
  DdlRecord record;
  record.settings.resize(2);
  record.backfills.resize(1);
  record.chosen_names.resize(3);
  record.local_conversions.resize(1);
  record.resent_columns.resize(2);
  record.partition_bound.emplace();
  record.transaction_time = 5;
  record.statement_time = -6;
  record.is_part_of_drop = record.is_by_superuser = record.precedes_its_rule = true;
  record.is_optional = record.has_warned = record.is_from_helper = true;
  record.access = "{}";
  record.replaced_rows = 1ULL << 40U;
  char next = 'a';
  record.for_each_string([&](std::string& field) { field.assign(3, next++); });
  return record;
}

TEST(DdlRecord, SurvivesEncoding) { EXPECT_EQ(DdlRecord::decode(sample().encode()), sample()); }

TEST(DdlRecord, ReadsWhatTheFirstReleaseWrote) {
  std::string bytes;
  append_varint(bytes, 8);
  append_fixed(bytes, std::uint64_t{7});
  append_varint(bytes, 1);
  append_varint(bytes, 0);
  for (const char* field : {"ALTER TABLE", "TABLE", "s", "t", "the text", "r", "u", "s", "", "", "timezone", "UTC"}) {
    append_counted(bytes, field);
  }
  const DdlRecord record = DdlRecord::decode(bytes);
  EXPECT_EQ(record.text, "the text");
  EXPECT_EQ(record.replaced_rows, 7U);
  EXPECT_EQ(record.settings, (DdlRecord::Pairs{{"timezone", "UTC"}}));
  EXPECT_EQ(DdlRecord::decode(record.encode()), record);
}

TEST(DdlRecord, RefusesDamage) {
  const std::string bytes = sample().encode();
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(DdlRecord::decode(bytes.substr(0, size)), Failure);
  EXPECT_THROW(DdlRecord::decode(bytes + "x"), Failure);
  EXPECT_THROW(DdlRecord::decode(bytes.substr(0, bytes.size() - 1) + '\0'), Failure);
}

TEST(DdlRecord, OnlyItsDescriptionMayHaveEmptyNames) {
  const auto ddl = describe_ddl({{"s", ""}}, {{"old", ""}}, "UTF8");
  TableDefinition definition = *ddl;
  EXPECT_TRUE(definition == *Table::decode(ddl->encoded()));
  definition.is_ddl = false;
  EXPECT_THROW(Table::decode(Table::create(definition)->encoded()), Failure);
}

}  // namespace
}  // namespace streams::format
