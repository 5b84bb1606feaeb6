// Control messages: heartbeats, and the values of sequences.
//
// Logical decoding shows neither the passing of time nor nextval(). So the manager inserts a row into
// streams_catalog.heartbeat and deletes it at once. The capture turns that insert into a format::ControlMessage, which
// then travels in commit order like any change.
//
// A message takes effect in the transaction that moves its reader's position. Delivering one twice is harmless, so a
// crash leaves nothing to repair.
#pragma once

#include "format/batch_decoder.h"
#include "pg/guard.h"

namespace streams::messages {

// The table in streams_catalog whose inserts stand for messages.
inline constexpr std::string_view kMessageJournal = "heartbeat";

// The message that a row of that table stands for, unless it is for another stream. The payload is in the current
// memory context.
std::optional<format::ControlMessage> message_in(HeapTuple row, TupleDesc shape, std::string_view stream_id);

// The same for the messages that the writers of a table exchange.
inline constexpr std::string_view kWriterJournal = "writer_message";
std::optional<format::ControlMessage> writer_message_in(HeapTuple row, TupleDesc shape, std::string_view stream_id);

// The section's messages have reached an apply or a propagation. Runs in the current transaction, if there is one.
void deliver(std::int32_t process_id, const std::string& source_database, const format::Batch::Section& section);

}  // namespace streams::messages
