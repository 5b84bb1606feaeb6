#include "format/batch_format.h"

#include <algorithm>

#include "format/batch_decoder.h"
#include "base/checksum.h"
#include "golden_batch.h"
#include "support.h"

namespace streams::format {
namespace {

constexpr Scn at(std::uint64_t low) { return Scn{(std::uint64_t{1} << 32U) + low}; }

TEST(BatchFormat, ChecksumIsCrc32c) { EXPECT_EQ(crc32c("123456789"), 0xE3069283); }

TEST(BatchFormat, VarintsTakeSevenBitsAByte) {
  for (unsigned bits = 1; bits <= 32; ++bits) {
    for (const std::uint32_t number : {1U << (bits - 1), ~0U >> (32 - bits)}) {
      std::string bytes;
      append_varint(bytes, number);
      EXPECT_EQ(bytes.size(), (bits + 6) / 7);
      EXPECT_EQ(WireReader(bytes).varint(), number);
    }
  }
}

TEST(GoldenBatch, Header) {
  std::string bytes = golden_batch();
  const BatchHeader header = verify_batch(bytes);
  EXPECT_TRUE(header.is_whole());
  EXPECT_TRUE(header.has_pieces);
  EXPECT_EQ(header.follows, at(0x100));
  EXPECT_EQ(header.end_scn, at(0x400));
  EXPECT_EQ(header.change_count, 7U);
  EXPECT_EQ(header.last_commit_time, 2000);
  EXPECT_EQ(header.transaction_count, 2U);

  std::fill_n(bytes.begin(), kBatchHeaderBytes, '\0');
  write_header(bytes, header);
  EXPECT_EQ(bytes, golden_batch());
}

TEST(GoldenBatch, Table) {
  const TableDefinition expected{
      .lineage = {{"hr", "emp_1"}, {"hr", "emp"}},
      .bound_checksum = 0xAABBCCDD,
      .encoding = "UTF8",
      .captured_from = at(0x10),
      .columns = {{.name = "id", .type = {"pg_catalog", "int4"}, .is_binary = true, .is_key = true},
                  {.name = "mood", .type = {"hr", "word"}, .type_modifier = 14, .is_generated = true}}};
  BatchDecoder decoder;
  const auto& tables = decoder.tables_of(golden_batch());
  ASSERT_EQ(tables.size(), 1U);
  EXPECT_TRUE(expected == *tables.at(300));

  TableDefinition whole_rows = expected;
  whole_rows.logs_whole_rows = true;
  EXPECT_TRUE(whole_rows == *Table::decode(Table::create(whole_rows)->encoded()));
}

TEST(GoldenBatch, DescriptionsOfVersion2) {
  const TableDefinition truncated{.lineage = {{"hr", "emp_1"}, {"hr", "emp"}},
                                  .encoding = "UTF8",
                                  .captured_from = at(0x10),
                                  .columns = {{.name = "pay",
                                               .type = {"pg_catalog", "money"},
                                               .is_binary = true,
                                               .has_finite_intervals = true,
                                               .money_digits = 2}},
                                  .truncated = {.bounds = {{"$1 IS NULL", {"pay"}}},
                                                .subsets = {{"$1 < $2", {"id", "pay"}}},
                                                .parts = 3,
                                                .has_other_values = true,
                                                .is_reload = true}};
  const TableDefinition missed{
      .lineage = {{"hr", "emp"}}, .encoding = "UTF8", .captured_from = at(0x10), .columns = {}, .event = "{}"};
  BatchDecoder decoder;
  Batch batch;
  batch.bytes = golden_batch_of_version_2();
  decoder.decode(batch);
  ASSERT_EQ(batch.changes.size(), 2U);
  EXPECT_TRUE(truncated == *batch.changes[0].table);
  EXPECT_TRUE(missed == *batch.changes[1].table);
  for (const Change& change : batch.changes) EXPECT_NE(batch.bytes.find(change.table->encoded()), std::string::npos);
}

TEST(BatchFormat, ConditionsThatDoNotFitAreLeftOut) {
  const TableDefinition table{.lineage = {{"hr", "emp"}}, .encoding = "UTF8", .columns = {}};
  const std::vector<RowCondition> huge{{std::string(kMaxBatchBytes, '1'), {}}};
  EXPECT_TRUE(describe_truncate(table, {.bounds = huge})->truncated == TruncatedRows());
  EXPECT_TRUE(describe_truncate(table, {.subsets = huge})->truncated == TruncatedRows{.has_unknown_rows = true});
}

TEST(GoldenBatch, Changes) {
  BatchDecoder decoder;
  Batch batch;
  batch.bytes = golden_batch();
  decoder.decode(batch);
  ASSERT_EQ(batch.sections.size(), 2U);
  EXPECT_EQ(batch.sections[0].transaction, (Transaction{700, at(0x200), 1000}));
  EXPECT_EQ(batch.sections[1].transaction, (Transaction{701, at(0x300), 2000}));
  EXPECT_EQ(batch.sections[0].changes.size(), 3U);
  EXPECT_EQ(batch.sections[1].changes.size(), 4U);

  const Table* table = decoder.tables_of(batch.bytes).at(300);
  const Value one = Value::present({"\0\0\0\1", 4});
  const Value two = Value::present({"\0\0\0\2", 4});
  const std::vector<OwnedChange> expected{{Command::Insert, table, at(0x110), "", {}, {one, kNull}},
                                          {Command::Update, table, at(0x120), "*", {one, kNotSent}, {two, kUnchanged}},
                                          {Command::Update, table, at(0x130), "", {}, {two, Value::present("happy")}},
                                          {Command::Delete, table, at(0x210), "", {two, kNotSent}, {}},
                                          {Command::Truncate, table, at(0x220)},
                                          {Command::TruncateRestartingIdentity, table, at(0x230)},
                                          {Command::Missed, table, at(0x300)}};
  ASSERT_EQ(batch.changes.size(), expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    SCOPED_TRACE(cat("change ", i));
    const Change& change = batch.changes[i];
    EXPECT_EQ(change.command, expected[i].command);
    EXPECT_EQ(change.table, expected[i].table);
    EXPECT_EQ(change.scn, expected[i].scn);
    EXPECT_EQ(change.tag, expected[i].tag);
    EXPECT_TRUE(std::ranges::equal(change.old_row, expected[i].old_row));
    EXPECT_TRUE(std::ranges::equal(change.new_row, expected[i].new_row));
  }
}

}  // namespace
}  // namespace streams::format
