#include "pg/server.h"

#include "apply/error_queue/error_reader.h"

#include "pg/memory.h"
#include "apply/error_queue/queries.h"

namespace streams::apply {

ErrorReader::ErrorReader(std::int64_t error_id) : error_id_(error_id) {
  const std::optional<queries::QueuedError> row = queries::queued_error(error_id);
  if (!row) return;
  apply_id_ = row->apply_id;
  lane_ = {.lane_id = row->lane_id, .source_database = row->source_database, .start_scn = row->lane_start_scn};
  transaction_ = {static_cast<std::uint32_t>(row->source_xid), row->commit_scn, row->commit_time.microseconds};
  message_count_ = row->message_count;
}

const format::Table* ErrorReader::read_source(format::WireReader& in, std::vector<const format::Table*>& numbered) {
  const std::uint32_t number = in.varint();
  if (number > numbered.size()) throw damaged_batch("a queued message names a table that is not described");
  if (number == numbered.size()) {
    const std::string_view encoded = in.counted();
    auto known = sources_.find(encoded);
    if (known == sources_.end()) known = sources_.emplace(encoded, format::Table::decode(encoded)).first;
    numbered.push_back(known->second.get());
  }
  return numbered[number];
}

std::optional<std::int64_t> ErrorReader::read_segment(std::int64_t message_number, const Visitor& visit) {
  const pg::Arena memory;
  const pg::MemoryScope scope(memory);
  const std::optional<queries::ErrorSegment> segment = queries::error_segment(error_id_, message_number);
  if (!segment) return std::nullopt;
  const auto& [first, last, sources] = *segment;
  if (last < message_number) return std::nullopt;

  format::WireReader in(sources);
  std::vector<const format::Table*> numbered;
  std::vector<Message> messages;
  std::int64_t next = first;
  for (std::int32_t part = 0; next <= last; ++part) {
    pg::check_interrupts();
    batch_.bytes = queries::error_batch(error_id_, first, part);
    if (batch_.bytes.empty()) return std::nullopt;
    decoder_.decode(batch_);
    messages.clear();
    for (format::Change& change : batch_.changes) messages.push_back({next++, &change, read_source(in, numbered)});
    visit(messages);
    memory.reset();
  }
  return next;
}

}  // namespace streams::apply
