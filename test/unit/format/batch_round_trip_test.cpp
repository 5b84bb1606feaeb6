// The model of a stream is its list of committed transactions, as lines of text.
#include <algorithm>
#include <utility>

#include "format/batch_decoder.h"
#include "format/batch_writer.h"
#include "format/stream_position.h"
#include "support.h"

namespace streams::format {
namespace {

using Lines = std::vector<std::string>;
using Tables = std::vector<std::shared_ptr<const Table>>;

constexpr Scn kStart{100};

std::size_t digest(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

std::string line_of(const Transaction& transaction, const Change& change) {
  std::string line = cat(transaction.xid, " ", transaction.commit_scn, " ", transaction.commit_time, " command ",
                         static_cast<int>(change.command), " on ", change.table->lineage.front(), "#",
                         digest(change.table->encoded()), " at ", change.scn, " tag ", digest(change.tag));
  for (const auto row : {change.old_row, change.new_row}) {
    line += " |";
    for (const Value& value : row) line += cat(" ", static_cast<int>(value.state), ":", digest(value.bytes()));
  }
  return line;
}

void move_lines(Lines& from, Lines& to) {
  to.insert(to.end(), from.begin(), from.end());
  from.clear();
}

struct Reader {
  BatchWriter::Sink sink() {
    return [this](std::string& bytes, const BatchHeader&) { take(bytes); };
  }

  void take(const std::string& bytes) {
    batches.push_back(bytes);
    batch.bytes = bytes;
    checker.decode(batch);
    decoder.decode(batch);
    const BatchHeader& header = batch.header;
    EXPECT_EQ(header.follows, position.boundary());
    EXPECT_EQ(header.transaction_count, header.is_continued ? 0 : batch.sections.size());
    EXPECT_EQ(header.last_commit_time, batch.sections.empty() ? 0 : batch.sections.back().transaction.commit_time);
    const auto fit = position.advance(header);
    EXPECT_NE(fit, StreamPosition::Fit::Duplicate);
    if (fit == StreamPosition::Fit::Restart) open.clear();
    for (const Batch::Section& section : batch.sections) {
      for (const Change& change : section.changes) open.push_back(line_of(section.transaction, change));
    }
    if (!header.is_continued) move_lines(open, committed);
  }

  StreamPosition position{kStart};
  BatchDecoder decoder;
  BatchDecoder checker{BatchDecoder::Purpose::Check};
  Batch batch;
  std::vector<std::string> batches;
  Lines open;
  Lines committed;
};

// A writer joined to a reader, and what should arrive.
struct Stream {
  void begin() {
    const std::uint64_t scn = raw(transaction.commit_scn) + 10;
    transaction = {transaction.xid + 1, Scn{scn}, static_cast<std::int64_t>(scn) - 500};
    writer.begin(transaction);
  }

  void add(OwnedChange change) {
    open.push_back(line_of(transaction, change.borrow()));
    writer.add(change.borrow());
  }

  void insert(std::string_view value) { add({.table = table.get(), .new_row = {Value::present(value)}}); }

  void commit() {
    writer.commit();
    move_lines(open, committed);
  }

  void abandon() {
    writer.abandon();
    open.clear();
  }

  void expect_all_arrived() {
    writer.flush();
    EXPECT_EQ(reader.committed, committed);
    EXPECT_EQ(reader.position.boundary(), writer.position());
    EXPECT_EQ(writer.sent_position(), writer.position());
  }

  std::shared_ptr<const Table> table = make_table("t", 1);
  Transaction transaction{.commit_scn = kStart};
  Reader reader;
  BatchWriter writer{kStart, reader.sink()};
  Lines open;
  Lines committed;
};

std::vector<Value> random_row(Random& random, const Table& table) {
  std::vector<Value> row(table.columns.size());
  for (Value& value : row) {
    const std::size_t limit = random.one_in(150) ? 300'000 : random.one_in(10) ? 3'000 : 20;
    value = random.one_in(3) ? Value::without_bytes(static_cast<Value::State>(random.below(3)))
                             : Value::present(random.bytes(random.below(limit)));
  }
  return row;
}

OwnedChange random_change(Random& random, const Tables& tables) {
  const auto command = static_cast<Command>(1 + random.below(random.one_in(10) ? 6 : 3));
  OwnedChange change{command, tables[random.below(tables.size())].get(), Scn{random.below(1000)}};
  if (random.one_in(5)) change.tag = random.bytes(1 + random.below(200));
  if ((command == Command::Update || command == Command::Delete) && !random.one_in(3)) {
    change.old_row = random_row(random, *change.table);
  }
  if (command == Command::Insert || command == Command::Update) change.new_row = random_row(random, *change.table);
  return change;
}

// As capture does with a streamed transaction.
void add_encoded(Stream& stream, std::vector<OwnedChange> changes) {
  Chunk chunk;
  const auto hand_over = [&] {
    stream.writer.add(chunk.records(), chunk.summary());
    chunk.clear();
  };
  for (OwnedChange& change : changes) {
    stream.open.push_back(line_of(stream.transaction, change.borrow()));
    chunk.add(change.borrow(), hand_over);
  }
  hand_over();
}

void write_randomly(Stream& stream, Random& random) {
  Tables tables;
  for (std::size_t i = 0; i < 8; ++i) tables.push_back(make_table(cat("t", i), i));
  for (int count = 0; count < 60; ++count) {
    stream.begin();
    for (std::size_t runs = random.below(3); runs > 0; --runs) {
      std::vector<OwnedChange> changes(random.below(random.one_in(10) ? 200 : 5));
      for (OwnedChange& change : changes) change = random_change(random, tables);
      if (random.one_in(5)) {
        add_encoded(stream, changes);
      } else {
        for (const OwnedChange& change : changes) stream.add(change);
      }
    }
    random.one_in(6) ? stream.abandon() : stream.commit();
    if (random.one_in(8)) stream.writer.advance(Scn{raw(stream.transaction.commit_scn) + 5});
    if (random.one_in(8)) stream.writer.flush();
  }
  stream.begin();
  stream.commit();
}

// As propagation does: some batches go on as they are, and the rest are written anew, without the dropped lines.
void relay(Random& random, const std::vector<std::string>& batches, Stream& next) {
  StreamPosition position(kStart);
  BatchDecoder decoder;
  Batch batch;
  for (const std::string& bytes : batches) {
    batch.bytes = bytes;
    decoder.decode(batch);
    if (position.advance(batch.header) == StreamPosition::Fit::Restart) next.abandon();
    const bool is_forwarded = !batch.header.has_pieces && random.one_in(2);
    const bool is_dropped = !is_forwarded && random.one_in(3);
    for (const Batch::Section& section : batch.sections) {
      if (!is_forwarded) next.writer.begin(section.transaction);
      for (const Change& change : is_dropped ? std::span<Change>() : section.changes) {
        next.open.push_back(line_of(section.transaction, change));
        if (!is_forwarded) next.writer.add(change);
      }
      if (!is_forwarded && !batch.header.is_continued) next.writer.commit();
    }
    if (is_forwarded) next.writer.forward(batch.bytes, batch.header);
    if (batch.header.is_continued) continue;
    next.writer.advance(batch.header.end_scn);
    move_lines(next.open, next.committed);
  }
}

TEST(BatchRoundTrip, RandomTransactionsArriveWholeAndInOrder) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    Stream stream;
    write_randomly(stream, random);
    stream.expect_all_arrived();
  }
}

TEST(BatchRoundTrip, ForwardingAndRewritingMix) {
  for (unsigned seed = 100; seed < 108; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    Stream first;
    write_randomly(first, random);
    first.writer.flush();
    Stream second;
    relay(random, first.reader.batches, second);
    second.expect_all_arrived();
    EXPECT_EQ(second.writer.position(), first.writer.position());
  }
}

TEST(BatchRoundTrip, EachPartMayBeForwardedOrRewritten) {
  Stream first;
  first.begin();
  for (int i = 0; i < 12; ++i) first.insert(std::string(50'000, static_cast<char>('a' + i)));
  first.commit();
  ASSERT_GE(first.reader.batches.size(), 4U);
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    Stream second;
    relay(random, first.reader.batches, second);
    second.expect_all_arrived();
  }
}

TEST(BatchRoundTrip, ForwardingChangesOnlyTheHeader) {
  Stream first;
  first.writer.advance(Scn{105});
  first.writer.flush();
  first.begin();
  first.insert("a");
  first.commit();
  first.writer.flush();

  Stream second;
  std::string batch = first.reader.batches.at(1);
  second.writer.forward(batch, read_header(batch));
  EXPECT_EQ(second.reader.batch.header.follows, kStart);
  EXPECT_EQ(second.reader.batches.at(0).substr(kBatchHeaderBytes), first.reader.batches[1].substr(kBatchHeaderBytes));
}

TEST(BatchRoundTrip, SmallTransactionsShareABatch) {
  Stream stream;
  for (int i = 0; i < 100; ++i) {
    stream.begin();
    stream.insert("a");
    stream.commit();
  }
  EXPECT_TRUE(stream.writer.has_waiting_changes());
  stream.expect_all_arrived();
  EXPECT_EQ(stream.reader.batches.size(), 1U);
  EXPECT_FALSE(stream.writer.has_waiting_changes());
}

TEST(BatchRoundTrip, MarksGoOnlyBetweenTransactionsAndAfterProgress) {
  Stream stream;
  stream.writer.advance(Scn{50});
  stream.writer.flush();
  stream.writer.advance(Scn{105});
  stream.begin();
  stream.writer.flush();
  EXPECT_TRUE(stream.reader.batches.empty());

  stream.commit();
  stream.writer.flush();
  stream.writer.flush();
  ASSERT_EQ(stream.reader.batches.size(), 1U);
  EXPECT_EQ(stream.reader.batches[0].size(), kBatchHeaderBytes + 1);
  EXPECT_EQ(stream.reader.position.boundary(), stream.transaction.commit_scn);
}

TEST(BatchRoundTrip, AbandonedTransactionCanBeSentAgain) {
  Random random(1);
  for (const std::size_t size : {10, 1'000'000}) {
    Stream stream;
    stream.begin();
    stream.insert("kept");
    stream.commit();
    stream.begin();
    stream.insert(random.bytes(size));
    stream.abandon();
    stream.writer.begin(stream.transaction);
    stream.insert(random.bytes(size));
    stream.commit();
    stream.expect_all_arrived();
    EXPECT_EQ(stream.reader.committed.size(), 2U);
  }
}

TEST(BatchRoundTrip, LargeValuesComeInPiecesWithRoomAroundThem) {
  Random random(1);
  for (const std::size_t size : {0, 123, 124, 65'536, 65'537, 131'072, 131'073, 1'500'000}) {
    SCOPED_TRACE(cat("size ", size));
    Stream stream;
    stream.begin();
    stream.insert(random.bytes(size));
    stream.commit();
    stream.expect_all_arrived();
    const Value& value = stream.reader.batch.changes.at(0).new_row[0];
    ASSERT_EQ(value.has_headroom, size > 65'536);
    if (!value.has_headroom) continue;
    EXPECT_EQ(value.data, &stream.reader.batch.large_values.at(0).memory[kValueHeadroom]);
    EXPECT_EQ(value.data[size], '\0');
  }
}

TEST(BatchRoundTrip, ManyTablesSpreadOverBatches) {
  Tables tables;
  for (int i = 0; i < 2000; ++i) tables.push_back(make_table(cat("t", i), 20));
  Stream stream;
  for (const std::size_t per_transaction : {1, 400, 2000}) {
    for (std::size_t i = 0; i < tables.size(); ++i) {
      if (i % per_transaction == 0) stream.begin();
      stream.add({.command = Command::Truncate, .table = tables[i].get()});
      if ((i + 1) % per_transaction == 0) stream.commit();
    }
  }
  stream.expect_all_arrived();
}

std::shared_ptr<const Table> widest_table(int number, std::size_t column_count = 1600) {
  const std::string longest(63, 'x');
  TableDefinition table = *make_table(cat("wide", number), 0);
  table.columns.assign(column_count, {.name = longest, .type = {longest, longest}});
  return Table::create(std::move(table));
}

TEST(BatchRoundTrip, WidestRowAfterAnAlmostFullBatchStillFits) {
  Random random(1);
  const auto almost_full = widest_table(0, 1320);
  const auto widest = widest_table(1);
  const std::vector row(1600, Value::present(random.bytes(20)));
  Stream stream;
  stream.begin();
  stream.add({.command = Command::Truncate, .table = almost_full.get()});
  stream.insert(random.bytes(65'000));
  stream.insert(random.bytes(65'000));
  stream.add({Command::Update, widest.get(), kStart, random.bytes(2000), row, row});
  stream.commit();
  stream.expect_all_arrived();
  ASSERT_EQ(stream.reader.batches.size(), 1U);
  EXPECT_GT(stream.reader.batches[0].size(), 750'000U);
}

TEST(BatchRoundTrip, DecoderKeepsTablesUntilToldToForget) {
  Stream stream;
  const auto truncate = [&](const Table& table) {
    stream.begin();
    stream.add({.command = Command::Truncate, .table = &table});
    stream.commit();
    stream.writer.flush();
    return stream.reader.batch.changes.at(0).table->id();
  };
  const std::uint32_t id = truncate(*stream.table);
  for (int i = 0; i < 30; ++i) truncate(*widest_table(i));
  EXPECT_EQ(truncate(*make_table("t", 1)), id);
  EXPECT_TRUE(stream.reader.decoder.has_too_many_tables());

  stream.reader.decoder.forget_tables();
  EXPECT_FALSE(stream.reader.decoder.has_too_many_tables());
  EXPECT_NE(truncate(*stream.table), id);
}

}  // namespace
}  // namespace streams::format
