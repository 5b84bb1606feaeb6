#pragma once

#include "link/options.h"
#include "pg/wait.h"

namespace streams::link {

// A libpq connection in pipeline mode that never blocks without serving interrupts. Each statement is a transaction
// of its own. Every failure, the far side's errors included, is thrown with the link's name.
class Connection {
 public:
  using Row = std::vector<std::optional<std::string>>;

  Connection(LinkOptions options, const std::string& application_name,
             pg::Milliseconds silence_limit = std::chrono::seconds(30));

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

  // What to wait for before the next poll().
  pgsocket socket() const { return PQsocket(connection_.get()); }
  int socket_events() const { return WL_SOCKET_READABLE | (has_unsent_bytes_ ? WL_SOCKET_WRITEABLE : 0); }

 private:
  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

  // Returns false if the time is up.
  bool connect(const LinkOptions& options, const std::string& application_name, pg::Milliseconds timeout);
  void finish_sending(int outcome);
  std::vector<Row> await_rows();
  void take(const PGresult& result);
  [[noreturn]] void fail_for_silence(std::string_view awaited, pg::Milliseconds time) const;
  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_with_libpq_message() const { fail(PQerrorMessage(connection_.get())); }

  std::string link_name_;
  pg::Milliseconds silence_limit_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
  std::size_t in_flight_ = 0;
  bool has_unsent_bytes_ = false;
  pg::Clock::time_point last_sign_of_life_;
  std::vector<Row> rows_;
};

}  // namespace streams::link
