#include "pg/server.h"

#include "apply/error_queue/error_writer.h"

#include "format/wire.h"
#include "runtime/fault_point.h"
#include "apply/error_queue/queries.h"

namespace streams::apply {
namespace {

// A little under a full batch, so that a segment of small rows is a single one.
constexpr std::size_t kSegmentBytes = std::size_t{96} * 1024;

std::size_t rough_size(const format::Change& change) {
  std::size_t bytes = 16;
  for (const auto row : {change.old_row, change.new_row}) {
    for (const format::Value& value : row) bytes += value.size + 2;
  }
  return bytes;
}

}  // namespace

ErrorWriter::ErrorWriter(std::int32_t apply_id, const format::Transaction& transaction)
    : apply_id_(apply_id), transaction_(transaction), error_id_(queries::next_error_id()), keys_(apply_id) {}

void ErrorWriter::add(const format::Table& source, const format::Change& change,
                      std::span<const format::TableName> names) {
  pg::check_interrupts();
  const pg::MemoryScope scope(memory_);
  ++message_count_;
  if (!segment_) {
    segment_ = std::make_unique<Segment>(message_count_, [this](std::string& batch, const format::BatchHeader& header) {
      store_batch(batch, header.part);
    });
    segment_->batches.begin(transaction_);
  }
  const auto [entry, is_new] = segment_->source_numbers.try_emplace(source.id(), segment_->source_numbers.size());
  format::append_varint(segment_->sources, entry->second);
  if (is_new) format::append_counted(segment_->sources, source.encoded());
  block(keys_.of(change, names));
  segment_->batches.add(change);
  segment_->bytes += rough_size(change);
  if (segment_->bytes + segment_->sources.size() >= kSegmentBytes) close_segment();
}

void ErrorWriter::block(const Touched& touched) {
  if (blocked_tables_.emplace(touched.table, touched.shape).second) {
    queries::block_table(error_id_, touched.table, touched.shape);
  }
  for (const auto& row : touched.rows) {
    if (row) segment_->rows.push_back(*row);
  }
}

void ErrorWriter::store_batch(std::string_view batch, std::uint32_t part) {
  queries::add_error_batch(error_id_, segment_->first_message, static_cast<std::int32_t>(part), batch);
  memory_.reset();
}

void ErrorWriter::close_segment() {
  segment_->batches.commit();
  segment_->batches.flush();
  queries::add_error_segment(error_id_, {segment_->first_message, message_count_, segment_->sources}, segment_->rows);
  segment_.reset();
  runtime::reach(runtime::FaultPoint::ApplyWhileQueuingError);
}

std::int64_t ErrorWriter::finish(const queue::SubscriptionRow& lane, const Cause& cause, bool stops_apply) {
  const pg::MemoryScope scope(memory_);
  if (segment_) close_segment();
  queries::add_error({error_id_, apply_id_, lane.lane_id, lane.start_scn, lane.source_database, transaction_.xid,
                      transaction_.commit_scn, pg::Time{transaction_.commit_time}, message_count_},
                     std::min(cause.message_number, message_count_), cause, cause.summary(), stops_apply);
  return error_id_;
}

}  // namespace streams::apply
