#include "core/ddl_record.h"

#include <gtest/gtest.h>

#include "core/failure.h"

namespace streams::core {
namespace {

DdlRecord sample() {
  DdlRecord record;
  record.settings.resize(2);
  record.backfills.resize(1);
  record.is_part_of_drop = record.is_by_superuser = true;
  record.replaced_rows = 1ULL << 40U;
  char next = 'a';
  record.for_each_string([&](std::string& field) { field.assign(3, next++); });
  return record;
}

TEST(DdlRecord, SurvivesEncoding) { EXPECT_EQ(DdlRecord::decode(sample().encode()), sample()); }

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
}  // namespace streams::core
