#pragma once

#include "format/batch_decoder.h"
#include "lcr/to_sql.h"
#include "queue/subscription.h"

namespace streams::apply {

// Reads a transaction in the error queue, a batch at a time.
class ErrorReader {
 public:
  struct Message {
    std::int64_t number;
    format::Change* change;
    // The change's table before the apply's transformations.
    const format::Table* source;
  };
  using Visitor = std::function<void(std::span<const Message>)>;

  explicit ErrorReader(std::int64_t error_id);

  // False once the transaction has been executed or deleted.
  bool exists() const { return apply_id_ != 0; }
  std::int32_t apply_id() const { return apply_id_; }
  const queue::SubscriptionRow& lane() const { return lane_; }
  const format::Transaction& transaction() const { return transaction_; }
  lcr::Origin origin() const { return {lane_.source_database, transaction_}; }
  std::int64_t message_count() const { return message_count_; }

  // Passes on the messages of the segment that has this one, and returns the number after its last; nothing if the
  // segment is not all there. The visitor's memory context is reset after each call; tables last as long as this.
  std::optional<std::int64_t> read_segment(std::int64_t message_number, const Visitor& visit);

 private:
  const format::Table* read_source(format::WireReader& in, std::vector<const format::Table*>& numbered);

  std::int64_t error_id_;
  std::int32_t apply_id_ = 0;
  queue::SubscriptionRow lane_;
  format::Transaction transaction_;
  std::int64_t message_count_ = 0;
  format::BatchDecoder decoder_;
  format::Batch batch_;
  std::map<std::string, std::shared_ptr<const format::Table>, std::less<>> sources_;
};

}  // namespace streams::apply
