#include "pg/server.h"

#include "propagation/destination.h"

#include "pg/identity.h"
#include "pg/query.h"
#include "propagation/queries.h"

namespace streams::propagation {
namespace {

template <typename Number>
std::string_view bytes_of(const Number& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string only_value(std::vector<Destination::Row> rows) {
  if (rows.size() != 1 || rows.front().size() != 1 || !rows.front().front()) {
    throw Failure(sqlstate::kProtocolViolation, "the receiver's answer has the wrong shape");
  }
  return std::move(*rows.front().front());
}

class LinkedDestination final : public Destination {
 public:
  LinkedDestination(const link::LinkOptions& options, const std::string& propagation_name, pg::Milliseconds timeout)
      : connection_(options, cat("pg_streams receiver ", propagation_name), timeout) {
    connection_.prepare("receive", queries::kReceive, std::array<Oid, 4>{INT4OID, INT8OID, BYTEAOID, INT4OID});
  }

  std::string call(const char* sql, const Row& parameters) override {
    return only_value(connection_.query(sql, parameters));
  }

  void send(std::int32_t lane_id, std::uint64_t sequence, WireBatch batch) override {
    const std::uint32_t lane = pg_hton32(lane_id);
    const std::uint64_t number = pg_hton64(sequence);
    const std::uint32_t length = pg_hton32(batch.uncompressed_length);
    connection_.send("receive", std::array{bytes_of(lane), bytes_of(number), batch.bytes, bytes_of(length)});
    is_receipt_urgent_ |= batch.bytes.empty() || batch.bytes.size() > kSmallBatchBytes;
    has_sent_ = true;
  }

  bool is_congested() const override { return connection_.is_congested(); }

  void configure(const runtime::Parameters& parameters) override {
    connection_.set_silence_limit(network_timeout(parameters));
    const std::string& compression = parameters.text("COMPRESSION");
    wants_compression_ = compression == "LZ4" || (compression == "AUTO" && !connection_.is_to_this_host());
  }

  bool wants_compression() const override { return wants_compression_; }

  std::optional<Receipt> poll() override {
    auto rows = connection_.poll();
    return rows ? std::optional(Receipt::decode(only_value(std::move(*rows)))) : std::nullopt;
  }

  // The receipt for a small batch would wake us just when the apply needs a core. It can wait for the next batch.
  void wait(const runtime::Worker& worker, pg::Milliseconds timeout) override {
    const bool is_urgent = std::exchange(is_receipt_urgent_, false) || connection_.is_congested();
    if (std::exchange(has_sent_, false) && !is_urgent) return worker.idle(std::min(timeout, kReceiptDelay));
    worker.idle(timeout, connection_.socket(), connection_.socket_events());
  }

 private:
  static constexpr std::size_t kSmallBatchBytes = 4096;
  static constexpr pg::Milliseconds kReceiptDelay{5};

  link::Connection connection_;
  bool wants_compression_ = false;
  // Of what was sent since the last wait.
  bool has_sent_ = false;
  bool is_receipt_urgent_ = false;
};

class LocalDestination final : public Destination {
 public:
  explicit LocalDestination(Oid user) : user_(user) {}

  std::string call(const char* sql, const Row& parameters) override {
    std::vector<Row> rows;
    pg::in_transaction([&] {
      const std::vector<pg::Argument> arguments(parameters.begin(), parameters.end());
      pg::run_as(user_, [&] {
        pg::for_each_row(sql, arguments, [&](HeapTuple tuple, TupleDesc shape) {
          pg::read_column(tuple, shape, 1, rows.emplace_back(1).front());
        });
      });
    });
    return only_value(std::move(rows));
  }

  void send(std::int32_t lane_id, std::uint64_t sequence, WireBatch batch) override {
    receipts_.push_back(Receiver::of_lane(lane_id).receive(sequence, batch));
  }

  std::optional<Receipt> poll() override {
    if (receipts_.empty()) return std::nullopt;
    const Receipt receipt = receipts_.front();
    receipts_.pop_front();
    return receipt;
  }

  void wait(const runtime::Worker& worker, pg::Milliseconds timeout) override {
    if (receipts_.empty()) worker.idle(timeout);
  }

 private:
  Oid user_;
  std::deque<Receipt> receipts_;
};

}  // namespace

pg::Milliseconds network_timeout(const runtime::Parameters& parameters) {
  return std::chrono::ceil<pg::Milliseconds>(std::chrono::duration<double>(parameters.number("NETWORK_TIMEOUT")));
}

std::unique_ptr<Destination> Destination::open(std::int32_t propagation_id, pg::Milliseconds timeout) {
  const std::optional<queries::Sender> sender = queries::sender(propagation_id);
  if (!sender) throw Failure(sqlstate::kObjectInUse, "the propagation has been dropped");
  if (!sender->link_name) return std::make_unique<LocalDestination>(sender->user);
  link::LinkOptions options;
  pg::in_transaction([&] { options = link::options_of(queries::find_link(*sender->link_name), sender->user); });
  return std::make_unique<LinkedDestination>(options, sender->name, timeout);
}

}  // namespace streams::propagation
