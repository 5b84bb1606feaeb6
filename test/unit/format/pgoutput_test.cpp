#include "format/pgoutput.h"

#include "support.h"

namespace streams::format::pgoutput {
namespace {

std::string big_endian(std::uint64_t number, int bytes) {
  std::string out;
  while (bytes-- > 0) out += static_cast<char>(number >> (8U * bytes));
  return out;
}

std::string begin_message() { return "B" + big_endian(0x100, 8) + big_endian(7, 8) + big_endian(42, 4); }

std::string update_message() {
  return "U" + big_endian(9, 4) + "K" + big_endian(2, 2) + "t" + big_endian(1, 4) + "5n" + "N" + big_endian(2, 2) +
         "t" + big_endian(2, 4) + "66u";
}

TEST(Pgoutput, TransactionsScnLiesJustPastTheStartOfItsCommit) {
  const Transaction transaction = std::get<Begin>(Reader().read(begin_message())).transaction;
  EXPECT_EQ(transaction.commit_scn, Scn{0x101});
  EXPECT_EQ(transaction.xid, 42U);
}

TEST(Pgoutput, UpdateHasBothRows) {
  Reader reader;
  reader.read(begin_message());
  const std::string message = update_message();
  const Row row = std::get<Row>(reader.read(message));
  EXPECT_EQ(row.relation_id, 9U);
  EXPECT_EQ(row.old_row[0].bytes(), "5");
  EXPECT_EQ(row.old_row[1].state, Value::State::Null);
  EXPECT_EQ(row.new_row[0].bytes(), "66");
  EXPECT_EQ(row.new_row[1].state, Value::State::Unchanged);
}

TEST(Pgoutput, MessageThatIsCutShortIsRefused) {
  const std::string message = update_message();
  for (std::size_t length = 0; length < message.size(); ++length) {
    Reader reader;
    reader.read(begin_message());
    EXPECT_EQ(failure_of([&] { reader.read(message.substr(0, length)); }).sqlstate, sqlstate::kProtocolViolation);
  }
}

TEST(Pgoutput, MessageOutOfOrderIsRefused) {
  EXPECT_EQ(failure_of([] { Reader().read(update_message()); }).sqlstate, sqlstate::kProtocolViolation);
  EXPECT_EQ(failure_of([] { Reader().read("C"); }).sqlstate, sqlstate::kProtocolViolation);
}

TEST(Pgoutput, CountThatTheMessageCannotHoldTakesNoMemory) {
  Reader reader;
  reader.read(begin_message());
  EXPECT_EQ(failure_of([&] { reader.read("T" + big_endian(0xFFFFFFFF, 4) + big_endian(0, 1)); }).sqlstate,
            sqlstate::kProtocolViolation);
}

}  // namespace
}  // namespace streams::format::pgoutput
