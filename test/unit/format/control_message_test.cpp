#include "format/batch_decoder.h"
#include "format/batch_writer.h"
#include "support.h"

namespace streams::format {
namespace {

using Kind = ControlMessage::Kind;

class ControlMessages : public testing::Test {
 protected:
  // Decodes all that has been written, as one batch whose header is first changed.
  const Batch& read(const std::function<void(BatchHeader&)>& change = [](BatchHeader&) {}) {
    writer_.flush();
    BatchHeader header = read_header(batch_.bytes);
    change(header);
    write_header(batch_.bytes, header);
    decoder_.decode(batch_);
    return batch_;
  }

  void add_insert(const Table& table, std::vector<Value> row) { writer_.add({.table = &table, .new_row = row}); }

  Batch batch_;
  BatchDecoder decoder_;
  BatchWriter writer_{kNoScn, [this](std::string& bytes, const BatchHeader&) { batch_.bytes = bytes; }};
  std::shared_ptr<const Table> table_ = make_table("t", 1);
};

TEST_F(ControlMessages, StayWithTheirTransactionAndAreNoChanges) {
  writer_.begin({1, Scn{10}, 0});
  add_insert(*table_, {Value::present("row")});
  writer_.commit();
  writer_.begin({2, Scn{20}, 0});
  writer_.add(ControlMessage{Kind::Heartbeat, "500"});
  writer_.add(ControlMessage{Kind::SequenceValues, "{}"});
  writer_.commit();

  const Batch& batch = read();
  EXPECT_TRUE(batch.header.may_have_control_messages);
  ASSERT_EQ(batch.sections.size(), 2U);
  EXPECT_TRUE(batch.sections[0].messages.empty());
  EXPECT_TRUE(batch.sections[1].changes.empty());
  ASSERT_EQ(batch.sections[1].messages.size(), 2U);
  EXPECT_EQ(batch.sections[1].messages[0].payload, "500");
  EXPECT_EQ(batch.sections[1].messages[1].kind, Kind::SequenceValues);
}

TEST_F(ControlMessages, AreRefusedIfTheHeaderDeniesThem) {
  writer_.begin({1, Scn{10}, 0});
  writer_.add(ControlMessage{Kind::Heartbeat, "500"});
  writer_.commit();
  const Failure failure =
      failure_of([&] { read([](BatchHeader& header) { header.may_have_control_messages = false; }); });
  EXPECT_EQ(failure.message, damaged_batch("it has a control message that its header denies").message);
}

TEST_F(ControlMessages, AreMadeOfTheHeartbeatInsertsOfFormatOne) {
  TableDefinition definition = *make_table("heartbeat", 2);
  definition.lineage = {{"streams_catalog", "heartbeat"}};
  const auto heartbeat = Table::create(definition);
  const std::string sequences(100'000, 's');
  writer_.begin({1, Scn{10}, 0});
  add_insert(*heartbeat, {Value::present("500"), kNull});
  add_insert(*heartbeat, {Value::present("0"), Value::present(sequences)});
  add_insert(*table_, {Value::present("row")});
  writer_.commit();

  const Batch::Section& section = read([](BatchHeader& header) { header.version = 1; }).sections.at(0);
  ASSERT_EQ(section.messages.size(), 2U);
  EXPECT_EQ(section.messages[0].kind, Kind::Heartbeat);
  EXPECT_EQ(section.messages[0].payload, "500");
  EXPECT_EQ(section.messages[1].kind, Kind::SequenceValues);
  EXPECT_EQ(section.messages[1].payload, sequences);
  ASSERT_EQ(section.changes.size(), 1U);
  EXPECT_EQ(section.changes[0].new_row[0].bytes(), "row");
}

}  // namespace
}  // namespace streams::format
