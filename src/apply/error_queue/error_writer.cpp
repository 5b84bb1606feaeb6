#include "pg/server.h"

#include "apply/error_queue/error_writer.h"

#include "format/wire.h"
#include "pg/query.h"
#include "runtime/fault_point.h"

namespace streams::errors {
namespace {

// A little under a full batch, so that a segment of small rows is a single one.
constexpr std::size_t kSegmentBytes = std::size_t{96} * 1024;

std::size_t rough_size(const core::Change& change) {
  std::size_t bytes = 16;
  for (const auto row : {change.old_row, change.new_row}) {
    for (const core::Value& value : row) bytes += value.size + 2;
  }
  return bytes;
}

}  // namespace

ErrorWriter::ErrorWriter(std::int32_t apply_id, const core::Transaction& transaction)
    : apply_id_(apply_id),
      transaction_(transaction),
      error_id_(pg::query_value<std::int64_t>("SELECT nextval('streams_catalog.error_number')")),
      keys_(apply_id) {}

void ErrorWriter::add(const core::Table& source, const core::Change& change, std::span<const core::TableName> names) {
  pg::check_interrupts();
  const pg::MemoryScope scope(memory_);
  ++message_count_;
  if (!segment_) {
    segment_ = std::make_unique<Segment>(message_count_, [this](std::string& batch, const core::BatchHeader& header) {
      store_batch(batch, header.part);
    });
    segment_->batches.begin(transaction_);
  }
  const auto [entry, is_new] = segment_->source_numbers.try_emplace(source.id(), segment_->source_numbers.size());
  core::append_varint(segment_->sources, entry->second);
  if (is_new) core::append_counted(segment_->sources, source.encoded());
  hold(keys_.of(change, names));
  segment_->batches.add(change);
  segment_->bytes += rough_size(change);
  if (segment_->bytes + segment_->sources.size() >= kSegmentBytes) close_segment();
}

void ErrorWriter::hold(const Touched& touched) {
  if (held_tables_.emplace(touched.table, touched.shape).second) {
    pg::execute("INSERT INTO streams_catalog.held_table VALUES ($1, $2, $3)", touched.table, touched.shape, error_id_);
  }
  for (const auto& row : touched.rows) {
    if (row) segment_->rows.push_back(*row);
  }
}

void ErrorWriter::store_batch(std::string_view batch, std::uint32_t part) {
  pg::execute("INSERT INTO streams_catalog.error_batch VALUES ($1, $2, $3, $4)", error_id_, segment_->first_message,
              static_cast<std::int32_t>(part), pg::Bytes{batch});
  memory_.reset();
}

void ErrorWriter::close_segment() {
  segment_->batches.commit();
  segment_->batches.flush();
  pg::execute(
      R"(WITH held AS (INSERT INTO streams_catalog.held_row SELECT unnest($5), $1 ON CONFLICT DO NOTHING)
         INSERT INTO streams_catalog.error_segment VALUES ($1, $2, $3, $4))",
      error_id_, segment_->first_message, message_count_, pg::Bytes{segment_->sources}, hash_array(segment_->rows));
  segment_.reset();
  runtime::reach(runtime::FaultPoint::ApplyWhileQueuingError);
}

std::int64_t ErrorWriter::finish(const queue::SubscriptionRow& lane, const Cause& cause, bool stops_apply) {
  const pg::MemoryScope scope(memory_);
  if (segment_) close_segment();
  pg::execute(
      R"(SELECT streams_catalog.queue_error(
             ROW($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, nullif($11, 0), $12, $13, $14, clock_timestamp()), $15))",
      error_id_, apply_id_, lane.lane_id, lane.start_scn, lane.source_database, std::int64_t{transaction_.xid},
      transaction_.commit_scn, pg::Time{transaction_.commit_time}, message_count_,
      std::min(cause.message_number, message_count_), cause.oracle_number, cause.sqlstate, cause.describe(),
      cause.summary(), stops_apply);
  return error_id_;
}

}  // namespace streams::errors
