#include "pg/server.h"

#include "messages/delivery.h"

#include "pg/query.h"

namespace streams::messages {
namespace {

using Kind = format::ControlMessage::Kind;

void record_heartbeat(std::int32_t process_id, const std::string& source_database,
                      const format::Transaction& transaction, std::string_view interval) {
  // The sender is not trusted. Anything but a number gives zero, which means that no more beats will come.
  std::int32_t every_ms = 0;
  std::from_chars(interval.data(), interval.data() + interval.size(), every_ms);
  if (!IS_VALID_TIMESTAMP(transaction.commit_time) || transaction.commit_time <= 0) return;
  pg::execute("SELECT streams_catalog.record_beat($1, $2, $3, $4, $5)", process_id, source_database,
              transaction.commit_scn, pg::Time{transaction.commit_time}, every_ms);
}

}  // namespace

std::optional<format::ControlMessage> message_in(HeapTuple row, TupleDesc shape, std::string_view stream_id) {
  std::string addressee;
  std::string every_ms;
  std::optional<std::string> sequences;
  pg::read_column(row, shape, 1, addressee);
  if (addressee != stream_id) return std::nullopt;
  pg::read_column(row, shape, 2, every_ms);
  pg::read_column(row, shape, 3, sequences);
  const pg::Argument payload(sequences.value_or(every_ms));
  return format::ControlMessage{sequences ? Kind::SequenceValues : Kind::Heartbeat, pg::bytes_of(payload.value)};
}

std::optional<format::ControlMessage> writer_message_in(HeapTuple row, TupleDesc shape, std::string_view stream_id) {
  std::string addressee;
  std::int32_t kind = 0;
  bool is_null = false;
  pg::read_column(row, shape, 1, addressee);
  if (addressee != stream_id) return std::nullopt;
  pg::read_column(row, shape, 2, kind);
  return format::ControlMessage{static_cast<Kind>(kind),
                                pg::bytes_of(pg::call([&] { return heap_getattr(row, 3, shape, &is_null); }))};
}

void deliver(std::int32_t process_id, const std::string& source_database, const format::Batch::Section& section) {
  for (const format::ControlMessage& message : section.messages) {
    if (message.kind == Kind::Heartbeat) {
      record_heartbeat(process_id, source_database, section.transaction, message.payload);
    } else if (message.kind == Kind::WriterReport) {
      pg::execute(R"(SELECT streams_catalog.take_report(process_id, $2, $3, convert_from($4, 'UTF8')::jsonb)
                     FROM streams_catalog.apply WHERE process_id = $1)",
                  process_id, section.transaction.commit_scn, pg::Time{section.transaction.commit_time},
                  pg::Bytes{message.payload});
    } else if (message.kind == Kind::SequenceValues) {
      pg::execute("SELECT streams_catalog.advance_sequences($1, $2, $3)", process_id, source_database,
                  pg::Bytes{message.payload});
    }
  }
}

}  // namespace streams::messages
