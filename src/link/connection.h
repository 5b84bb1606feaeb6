// A libpq connection in pipeline mode that never blocks without serving interrupts. Each statement is a transaction
// of its own, except after begin(). Every failure, the far side's errors included, is thrown with the link's name.
//
// Silence. A backend at work sends nothing, and neither does a relay that has stopped forwarding. To tell them apart, a
// patient connection opens a second one now and then, and asks what its backend is doing.
//
// Pools. Our settings, tag and prepared statements must reach no other client. A pool that passes backends on between
// transactions is refused before anything is set. Behind any other, the connection rests in an empty transaction
// between its statements, so that the pool closes the backend when we are gone, whatever its reset query.
#pragma once

#include "link/connect.h"
#include "link/session.h"

namespace streams::link {

// How long a statement may outlast the limit on silence. A patient connection has one statement in flight at a time.
enum class Patience { None, WhileBusy, WhileBusyOrBlocked };

class Connection final : public Session {
 public:
  Connection(const LinkOptions& options, const std::string& application_name, Patience patience = Patience::None);
  // With a limit on silence other than the link's network_timeout.
  Connection(const LinkOptions& options, const std::string& application_name, pg::Milliseconds silence_limit);

  std::vector<Row> query(const char* sql, const Row& parameters) override;
  std::vector<Row> query(const char* sql) { return query(sql, {}); }
  void prepare(const char* name, const char* sql, std::span<const Oid> types) override;
  void send(const char* name, std::span<const std::string_view> parameters) override;
  std::optional<std::vector<Row>> poll() override;
  // Waits for the oldest statement's rows.
  std::vector<Row> await_rows();
  void await_socket() const { pg::wait(silence_limit_ / 6, socket(), socket_events()); }

  // A transaction of several statements. In it, one that changes rows gives their count as its row.
  void begin();
  void commit();
  // These three add to a batch, whose rows poll() returns together. A command must give no row.
  void queue_command(const char* sql);
  void queue_preparation(const char* name, const char* sql);
  void queue_prepared(const char* name, std::span<const std::string_view> parameters);
  void end_batch();
  bool is_awaiting_answers() const { return in_flight_ > 0; }
  // After poll() has thrown: the rows of the statements before the one that failed.
  std::vector<Row> take_partial_answer() { return std::exchange(rows_, {}); }
  // Waits for all answers, and throws only if the connection fails.
  void discard_answers();

  void set_silence_limit(pg::Milliseconds limit) override { silence_limit_ = limit; }
  bool is_congested() const override { return has_unsent_bytes_; }
  bool is_to_this_host() const { return link::is_to_this_host(*connection_); }
  int major_version() const { return PQserverVersion(connection_.get()) / 10000; }

  pgsocket socket() const override { return PQsocket(connection_.get()); }
  int socket_events() const { return WL_SOCKET_READABLE | (has_unsent_bytes_ ? WL_SOCKET_WRITEABLE : 0); }

 private:
  // A second connection to the same address, which sets nothing there.
  Connection(const Connection& first, pg::Milliseconds silence_limit);

  void enter_pipeline_mode();
  void pin_settings();
  void send_statement(const std::function<int()>& queue_statement);
  void note_queued(int outcome);
  int start_prepared(const char* name, std::span<const std::string_view> parameters, int result_format);
  [[noreturn]] void fail_with_libpq_message() const;

  // These are in far_backend.cpp.
  std::string backend_pid();
  bool shares_backends();
  void pin_pooled_backend();
  bool is_backend_busy() const;
  void note_moving_bytes();
  void note_busy_backend();

  LinkOptions options_;
  pg::Milliseconds silence_limit_;
  Handle connection_;
  Patience patience_ = Patience::None;
  bool is_pooled_ = false;
  bool is_in_transaction_ = false;
  bool has_open_batch_ = false;
  std::string backend_pid_;
  std::size_t in_flight_ = 0;
  bool has_unsent_bytes_ = false;
  // In the kernel's buffer, when last looked at.
  int undelivered_bytes_ = 0;
  pg::Clock::time_point last_sign_of_life_;
  pg::Clock::time_point last_inquiry_;
  std::vector<Row> rows_;
};

}  // namespace streams::link
