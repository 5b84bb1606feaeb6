// What a stock server sends over a replication connection: the frames of the stream, the messages of its plugin
// pgoutput in versions 1 and 2, and the rows of a binary COPY.
//
// The server's own readers drop a column's type modifier and copy every value, so these are ours. They trust nothing,
// and their results point into the bytes that they were given.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "format/lcr.h"

namespace streams::format::pgoutput {

struct Frame {
  // Of the message's WAL record. For a keepalive, how far the sender has read.
  Scn position = kNoScn;
  // Empty for a keepalive.
  std::string_view message;
  bool wants_reply = false;
};

Frame read_frame(std::string_view bytes);
// With no `flushed`, the slot stays where it is.
std::string status_update(Scn received, Scn flushed, std::int64_t time, bool wants_reply);

// A transaction's SCN is one past the start of its commit record, since that is all that its first message tells. It
// compares with any position between two records as the record's end would.
struct Begin {
  Transaction transaction;
};

struct Commit {};

struct Relation {
  struct Column {
    std::string name;
    std::uint32_t type_id = 0;
    std::int32_t type_modifier = -1;
    bool is_key = false;
  };

  std::uint32_t id = 0;
  TableName name;
  bool logs_whole_rows = false;
  std::vector<Column> columns;
};

// For a domain, the name is its base type's.
struct Type {
  std::uint32_t id = 0;
  TableName name;
};

// The values are text, unless the stream was started in binary mode.
struct Row {
  Command command = Command::Insert;
  std::uint32_t relation_id = 0;
  std::span<Value> old_row{};
  std::span<Value> new_row{};
};

struct Truncate {
  std::vector<std::uint32_t> relation_ids;
  bool restarts_identity = false;
};

// A large transaction comes in blocks while it is still open.
struct StreamStart {
  std::uint32_t xid = 0;
};

struct StreamStop {};

struct StreamCommit {
  Transaction transaction;
};

struct StreamAbort {
  std::uint32_t xid = 0;
  std::uint32_t subtransaction = 0;
};

// The transaction was applied by a subscription, or the like.
struct Origin {};

using Message = std::variant<Row, Begin, Commit, Relation, Type, Truncate, StreamStart, StreamStop, StreamCommit,
                             StreamAbort, Origin>;

// Reads one connection's messages, and checks that they come in an order that can be.
class Reader {
 public:
  // A row is valid until the next call.
  Message read(std::string_view bytes);
  // Inside a block: the subtransaction of the last message.
  std::uint32_t subtransaction() const { return subtransaction_; }

 private:
  enum class Place : std::uint8_t { Between, InTransaction, InBlock };

  void move(Place from, Place to);

  Place place_ = Place::Between;
  std::uint32_t subtransaction_ = 0;
  std::vector<Value> old_row_;
  std::vector<Value> new_row_;
};

// One message of COPY TO in binary format. Returns false for the last, which has no row.
bool read_copied_row(std::string_view bytes, std::size_t column_count, std::vector<Value>& row);

}  // namespace streams::format::pgoutput
