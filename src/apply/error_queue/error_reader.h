#pragma once

#include "format/batch_decoder.h"
#include "lcr/to_sql.h"
#include "queue/subscription.h"

namespace streams::errors {

// Reads a transaction in the error queue, a batch at a time.
class ErrorReader {
 public:
  struct Message {
    std::int64_t number;
    core::Change* change;
    // The change's table before the apply's transformations.
    const core::Table* source;
  };
  using Visitor = std::function<void(std::span<const Message>)>;

  explicit ErrorReader(std::int64_t error_id);

  // False once the transaction has been executed or deleted.
  bool exists() const { return apply_id_ != 0; }
  std::int32_t apply_id() const { return apply_id_; }
  const queue::SubscriptionRow& lane() const { return lane_; }
  const core::Transaction& transaction() const { return transaction_; }
  lcr::Origin origin() const { return {lane_.source_database, transaction_}; }
  std::int64_t message_count() const { return message_count_; }

  // Passes on the messages of the segment that has this one, and returns the number after its last; nothing if the
  // segment is not all there. The visitor's memory context is reset after each call; tables last as long as this.
  std::optional<std::int64_t> read_segment(std::int64_t message_number, const Visitor& visit);

 private:
  const core::Table* read_source(core::WireReader& in, std::vector<const core::Table*>& numbered);

  std::int64_t error_id_;
  std::int32_t apply_id_ = 0;
  queue::SubscriptionRow lane_;
  core::Transaction transaction_;
  std::int64_t message_count_ = 0;
  core::BatchDecoder decoder_;
  core::Batch batch_;
  std::map<std::string, std::shared_ptr<const core::Table>, std::less<>> sources_;
};

}  // namespace streams::errors
