#include "pg/server.h"

#include "apply/error_queue/error_reader.h"

#include "pg/memory.h"
#include "pg/query.h"

namespace streams::errors {

ErrorReader::ErrorReader(std::int64_t error_id) : error_id_(error_id) {
  const auto rows = pg::query<std::int32_t, std::int32_t, Scn, std::string, std::int64_t, Scn, pg::Time, std::int64_t>(
      R"(SELECT process_id, lane_id, lane_start_scn, source_database, source_xid, commit_scn, commit_time, message_count
         FROM streams_catalog.apply_error WHERE error_id = $1)",
      error_id);
  if (rows.empty()) return;
  std::int64_t xid = 0;
  pg::Time commit_time{};
  std::tie(apply_id_, lane_.lane_id, lane_.start_scn, lane_.source_database, xid, transaction_.commit_scn, commit_time,
           message_count_) = rows.front();
  transaction_.xid = static_cast<std::uint32_t>(xid);
  transaction_.commit_time = commit_time.microseconds;
}

const core::Table* ErrorReader::read_source(core::WireReader& in, std::vector<const core::Table*>& numbered) {
  const std::uint32_t number = in.varint();
  if (number > numbered.size()) throw core::damaged_batch("a queued message names a table that is not described");
  if (number == numbered.size()) {
    const std::string_view encoded = in.counted();
    auto known = sources_.find(encoded);
    if (known == sources_.end()) known = sources_.emplace(encoded, core::Table::decode(encoded)).first;
    numbered.push_back(known->second.get());
  }
  return numbered[number];
}

std::optional<std::int64_t> ErrorReader::read_segment(std::int64_t message_number, const Visitor& visit) {
  const pg::Arena memory;
  const pg::MemoryScope scope(memory);
  const auto segments = pg::query<std::int64_t, std::int64_t, std::string>(
      R"(SELECT first_message, last_message, sources FROM streams_catalog.error_segment
         WHERE error_id = $1 AND first_message <= $2 ORDER BY first_message DESC LIMIT 1)",
      error_id_, message_number);
  if (segments.empty()) return std::nullopt;
  const auto& [first, last, sources] = segments.front();
  if (last < message_number) return std::nullopt;

  core::WireReader in(sources);
  std::vector<const core::Table*> numbered;
  std::vector<Message> messages;
  std::int64_t next = first;
  for (std::int32_t part = 0; next <= last; ++part) {
    pg::check_interrupts();
    batch_.bytes = pg::query_value<std::string>(
        "SELECT batch FROM streams_catalog.error_batch WHERE error_id = $1 AND first_message = $2 AND part = $3",
        error_id_, first, part);
    if (batch_.bytes.empty()) return std::nullopt;
    decoder_.decode(batch_);
    messages.clear();
    for (core::Change& change : batch_.changes) messages.push_back({next++, &change, read_source(in, numbered)});
    visit(messages);
    memory.reset();
  }
  return next;
}

}  // namespace streams::errors
