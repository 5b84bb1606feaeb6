#include "format/batch_decoder.h"
#include "base/checksum.h"
#include "golden_batch.h"
#include "support.h"

namespace streams::format {
namespace {

using namespace std::string_literals;

// Makes the length and both checksums fit, so that the damage reaches the checks behind them.
std::string sealed(std::string bytes) {
  put_fixed(bytes.data(), static_cast<std::uint32_t>(bytes.size()));
  put_fixed(&bytes[44], crc32c(std::string_view(bytes).substr(kBatchHeaderBytes)));
  put_fixed(&bytes[48], crc32c({bytes.data(), 48}));
  return bytes;
}

std::string flipped(std::string bytes, std::size_t bit) {
  bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << bit % 8));
  return bytes;
}

// What the stages rely on without checking it again.
void expect_usable(const Batch& batch) {
  std::size_t change_count = 0;
  for (const Batch::Section& section : batch.sections) change_count += section.changes.size();
  EXPECT_EQ(change_count, batch.changes.size());
  for (const Change& change : batch.changes) {
    const std::size_t width = change.table->columns.size();
    const bool needs_new = change.command == Command::Insert || change.command == Command::Update;
    EXPECT_EQ(change.new_row.size(), needs_new ? width : 0);
    EXPECT_TRUE(change.old_row.empty() || change.old_row.size() == width);
  }
  for (const Value& value : batch.values) {
    if (value.state != Value::State::Present || value.has_headroom) continue;
    EXPECT_TRUE(value.data >= batch.bytes.data() && value.data + value.size <= batch.bytes.data() + batch.bytes.size());
  }
}

// Decodes a run of batches. What passes the receiver's check must also pass at apply, so both must agree.
Failure verdict(std::initializer_list<std::string> batches) {
  const auto decode = [&](BatchDecoder::Purpose purpose) {
    return failure_of([&] {
      BatchDecoder decoder(purpose);
      Batch batch;
      for (const std::string& bytes : batches) {
        batch.bytes = bytes;
        decoder.decode(batch);
        expect_usable(batch);
      }
    });
  };
  const Failure failure = decode(BatchDecoder::Purpose::Use);
  EXPECT_EQ(decode(BatchDecoder::Purpose::Check).message, failure.message);
  return failure;
}

TEST(DamagedBatch, EveryTruncationIsRefused) {
  const std::string intact = golden_batch();
  for (std::size_t size = 0; size < intact.size(); ++size) {
    const std::string cut = intact.substr(0, size);
    EXPECT_EQ(verdict({cut}).sqlstate, sqlstate::kDataCorrupted) << size;
    if (size < kBatchHeaderBytes) continue;
    EXPECT_EQ(verdict({sealed(cut)}).sqlstate, sqlstate::kDataCorrupted) << size;
  }
  EXPECT_EQ(verdict({intact + '\0'}).message, "damaged batch: its length is wrong");
}

TEST(DamagedBatch, EveryBitFlipIsRefused) {
  const std::string intact = golden_batch();
  for (std::size_t bit = 0; bit < intact.size() * 8; ++bit) {
    EXPECT_EQ(verdict({flipped(intact, bit)}).sqlstate, sqlstate::kDataCorrupted) << bit;
  }
}

TEST(DamagedBatch, BitFlipsBehindGoodChecksumsAreRefusedOrHarmless) {
  const std::string intact = golden_batch();
  std::map<std::string, int> outcomes;
  for (std::size_t bit = 0; bit < intact.size() * 8; ++bit) {
    SCOPED_TRACE(cat("bit ", bit));
    ++outcomes[verdict({sealed(flipped(intact, bit))}).sqlstate];
  }
  EXPECT_EQ(outcomes.size(), 3U);
  EXPECT_GT(outcomes[""], 0);
  EXPECT_GT(outcomes[std::string(sqlstate::kDataCorrupted)], 0);
  // The version's 16 bits, none of which turns 1 into 2, and the 13 flags that have no meaning.
  EXPECT_EQ(outcomes[std::string(sqlstate::kFeatureNotSupported)], 29);
}

TEST(DamagedBatch, RandomEditsBehindGoodChecksumsAreRefusedOrHarmless) {
  const std::string intact = golden_batch();
  for (unsigned seed = 0; seed < 5000; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    std::string bytes = intact;
    for (std::size_t edits = 1 + random.below(3); edits > 0; --edits) {
      const std::string piece = random.one_in(2) ? std::string(random.bytes(random.below(4)))
                                                 : intact.substr(random.below(intact.size()), random.below(30));
      const std::size_t offset = kBatchHeaderBytes + random.below(bytes.size() - kBatchHeaderBytes);
      bytes.replace(offset, random.one_in(2) ? piece.size() : random.below(4), piece);
    }
    const Failure failure = verdict({sealed(bytes)});
    EXPECT_TRUE(failure.sqlstate.empty() || failure.sqlstate == sqlstate::kDataCorrupted) << failure.message;
  }
}

std::string described(std::string_view table) {
  std::string bytes = "\1";
  append_counted(bytes, table);
  return bytes;
}

std::string framed(const std::string& body, BatchHeader header = {}) {
  std::string bytes = std::string(kBatchHeaderBytes, '\0') + body;
  if (header.end_scn == kNoScn) header.end_scn = Scn{20};
  header.follows = Scn{10};
  write_header(bytes, header);
  return sealed(bytes);
}

// Table 1 has one column.
std::string with_records(const std::string& records, BatchHeader header = {}) {
  return framed("\1" + described(make_table("t", 1)->encoded()) + records, header);
}

std::string begin(char scn = 20) { return "\x0E\0\0\0\0"s + scn + std::string(15, '\0'); }
std::string change(char code, char table = 1) { return std::string{code, table} + std::string(8, '\0'); }

std::string piece(std::size_t value_size, std::string_view bytes) {
  std::string record = "\x0F";
  append_varint(record, value_size);
  append_counted(record, bytes);
  return record;
}

void expect_refusal(std::string_view cause, std::initializer_list<std::string> batches) {
  EXPECT_EQ(verdict(batches).message, cat("damaged batch: ", cause));
}

TEST(DamagedBatch, WrongFrames) {
  expect_refusal("its length is wrong", {framed("")});
  expect_refusal("its length is wrong", {framed(std::string(kMaxBatchBytes, '\0'))});
  expect_refusal("it ends before it begins", {framed("\0"s, {.end_scn = Scn{10}})});
  expect_refusal("its count of changes is wrong", {with_records(begin() + change(4))});
  expect_refusal("a number is too long", {framed("\x80\x80\x80\x80\x80\1")});
}

TEST(DamagedBatch, WrongTables) {
  const std::string table = make_table("t", 1)->encoded();
  const auto with_table = [](std::string_view bytes) { return framed("\1" + described(bytes)); };
  expect_refusal("a table is described twice", {framed("\2" + described(table) + described(table))});
  expect_refusal("a table's description is too long", {with_table(table + "x")});
  expect_refusal("a table has no name", {with_table("\4UTF8\0"s)});
  expect_refusal("a table has too many columns", {with_table(make_table("t", 1601)->encoded())});
  for (const std::string& name : {""s, "a\0b"s, std::string(256, 'a')}) {
    expect_refusal("a name is not valid", {with_table(make_table(name, 1)->encoded())});
  }
}

TEST(DamagedBatch, WrongTransactions) {
  expect_refusal("a change is in no transaction", {with_records(change(4))});
  for (const std::string& records : {begin(10), begin(21), begin(15) + begin(15)}) {
    expect_refusal("a transaction is out of order", {with_records(records)});
  }
  expect_refusal("a transaction is out of order", {with_records(begin(15), {.is_continued = true})});
  expect_refusal("a part is not of one transaction", {with_records("", {.part = 1})});
}

TEST(DamagedBatch, WrongChanges) {
  for (const char code : {'\x00', '\x09', '\x1E', '\x84'}) {
    expect_refusal("a record is of no known kind", {with_records(begin() + change(code))});
  }
  expect_refusal("a change does not suit its description", {with_records(begin() + change('\x07'))});
  for (const char code : {'\x01', '\x31', '\x12', '\x23', '\x14'}) {
    expect_refusal("a change has the wrong rows", {with_records(begin() + change(code))});
  }
  expect_refusal("a change names a table that is not described", {with_records(begin() + change(4, 2))});
}

TEST(DamagedBatch, WrongPieces) {
  const std::string insert = change(0x21) + "\3";
  const BatchHeader whole{.has_pieces = true, .change_count = 1};
  const auto with_pieces = [&](const std::string& records) { return with_records(begin() + records, whole); };
  EXPECT_EQ(verdict({with_pieces(piece(2, "a") + piece(2, "b") + insert)}).message, "accepted");

  expect_refusal("it has pieces that its header denies", {with_records(begin() + piece(1, "a"))});
  expect_refusal("a value is missing", {with_pieces(insert)});
  expect_refusal("a value has no change", {with_pieces(piece(1, "a"))});
  expect_refusal("a value has no change", {with_records(begin(15) + piece(1, "a") + begin() + insert, whole)});
  expect_refusal("a value has no column", {with_pieces(piece(1, "a") + piece(1, "b") + insert)});
  for (const std::string& pieces : {piece(2, "a"), piece(1, "ab"), piece(2, "a") + piece(3, "b")}) {
    expect_refusal("a value's pieces do not add up", {with_pieces(pieces + insert)});
  }
  expect_refusal("a row is too large", {with_pieces(piece(kMaxValueBytes + 1, "a"))});
  std::string too_many;
  for (int i = 0; i <= 3200; ++i) too_many += piece(1, "a");
  expect_refusal("a row is too large", {with_pieces(too_many)});
}

TEST(DamagedBatch, PiecesOfABrokenOffTransactionAreNotUsed) {
  const std::string first = with_records(begin() + piece(1, "a"), {.is_continued = true, .has_pieces = true});
  const std::string rest = begin() + change(0x21) + "\3";
  EXPECT_EQ(verdict({first, with_records(rest, {.has_pieces = true, .part = 1, .change_count = 1})}).message,
            "accepted");
  expect_refusal("a value is missing", {first, with_records(rest, {.has_pieces = true, .change_count = 1})});
}

}  // namespace
}  // namespace streams::format
