// A libpq connection in pipeline mode that never blocks without serving interrupts. Each statement is a transaction
// of its own. Every failure, the far side's errors included, is thrown with the link's name.
//
// Silence. A backend at work sends nothing, and neither does a relay that has stopped forwarding. To tell them apart, a
// patient connection opens a second one now and then, and asks what its backend is doing.
//
// Pools. Our settings, tag and prepared statements must reach no other client. A pool that passes backends on between
// transactions is refused before anything is set. Behind any other, the connection rests in an empty transaction
// between its statements, so that the pool closes the backend when we are gone, whatever its reset query.
#pragma once

#include "link/connect.h"

namespace streams::link {

// How long a statement may outlast the limit on silence. A patient connection has one statement in flight at a time.
enum class Patience { None, WhileBusy, WhileBusyOrBlocked };

class Connection {
 public:
  using Row = std::vector<std::optional<std::string>>;

  Connection(const LinkOptions& options, const std::string& application_name, Patience patience = Patience::None);
  // With a limit on silence other than the link's network_timeout.
  Connection(const LinkOptions& options, const std::string& application_name, pg::Milliseconds silence_limit);

  // The far side counts as gone after this long without an answer, while one is due.
  void set_silence_limit(pg::Milliseconds limit) { silence_limit_ = limit; }

  bool is_to_this_host() const;

  // Whether the socket is full. What is sent now only piles up in libpq, which moves the whole pile at every write.
  bool is_congested() const { return has_unsent_bytes_; }

  // With nothing else in flight: runs a statement whose parameters are text, and waits for its rows.
  std::vector<Row> query(const char* sql, const Row& parameters = {});
  void prepare(const char* name, const char* sql, std::span<const Oid> types);

  // Starts a prepared statement with binary parameters and a binary result.
  void send(const char* name, std::span<const std::string_view> parameters);

  // Moves bytes in both directions without waiting. Returns the oldest statement's rows once they are complete.
  std::optional<std::vector<Row>> poll();

  // Waits for the oldest statement's rows.
  std::vector<Row> await_rows();

  // What to wait for before the next poll().
  pgsocket socket() const { return PQsocket(connection_.get()); }
  int socket_events() const { return WL_SOCKET_READABLE | (has_unsent_bytes_ ? WL_SOCKET_WRITEABLE : 0); }

 private:
  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

  // A second connection to the same address, which sets nothing there.
  Connection(const Connection& first, pg::Milliseconds silence_limit);

  void enter_pipeline_mode();
  void pin_settings();
  void send_statement(const std::function<int()>& queue_statement);
  void take(const PGresult& result);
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
