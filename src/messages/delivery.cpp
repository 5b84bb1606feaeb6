#include "pg/server.h"

#include "messages/delivery.h"

#include "pg/query.h"

namespace streams::heartbeat {

const core::Table& beat_table() {
  static const auto table =
      core::Table::create({.lineage = {{"streams_catalog", "heartbeat"}},
                           .encoding = "UTF8",
                           .columns = {{.name = "every_ms", .type = {"pg_catalog", "int4"}},
                                       {.name = "sequences", .type = {"pg_catalog", "bytea"}, .is_binary = true}}});
  return *table;
}

void record_arrival(std::int32_t process_id, const std::string& source_database, const core::Change& beat,
                    const core::Transaction& transaction) {
  if (beat.new_row.size() > 1 && beat.new_row[1].state == core::Value::State::Present) {
    pg::in_transaction([&] {
      pg::execute("SELECT streams_catalog.advance_sequences($1, $2, $3)", process_id, source_database,
                  pg::Bytes{beat.new_row[1].bytes()});
    });
    return;
  }
  // The sender is not trusted: anything but a number counts as a last beat.
  std::int32_t every_ms = 0;
  if (!beat.new_row.empty()) {
    const std::string_view text = beat.new_row.front().bytes();
    std::from_chars(text.data(), text.data() + text.size(), every_ms);
  }
  if (!IS_VALID_TIMESTAMP(transaction.commit_time) || transaction.commit_time <= 0) return;
  pg::execute("SELECT streams_catalog.record_beat($1, $2, $3, $4, $5)", process_id, source_database,
              transaction.commit_scn, pg::Time{transaction.commit_time}, every_ms);
}

}  // namespace streams::heartbeat
