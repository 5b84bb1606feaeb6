// A connection for the two things that pipeline mode lacks: COPY TO, and the replication protocol. It never blocks
// without serving interrupts, and values come as they do in a worker.
#pragma once

#include "pg/server.h"

#include "link/connect.h"
#include "link/session.h"

namespace streams::link {

class CopyConnection {
 public:
  enum class Kind { Ordinary, Replication };

  CopyConnection(const LinkOptions& options, const std::string& application_name, Kind kind);

  // Runs statements, and returns the rows of the last that has any. It waits for as long as TCP shows the far end
  // alive, since making a slot waits for open transactions.
  std::vector<Session::Row> run(const std::string& statements);
  // Starts statements of which one is a COPY or START_REPLICATION.
  void start(const std::string& statements);
  // The next message, if it has arrived. It is valid until the next call.
  std::optional<std::string_view> poll();
  // The same, but it waits. Empty once the statements have ended.
  std::optional<std::string_view> next();
  bool is_busy() const { return is_busy_; }
  // What run() would have returned.
  std::vector<Session::Row> take_rows() { return std::exchange(rows_, {}); }
  void send(std::string_view message);

  pgsocket socket() const { return PQsocket(connection_.get()); }
  int major_version() const { return PQserverVersion(connection_.get()) / 10000; }
  std::string server_encoding() const;

 private:
  // Takes the results that have arrived, up to the start of a COPY.
  void take_results();
  void read_socket();
  void await_input() const;

  std::string link_name_;
  Handle connection_;
  std::unique_ptr<char, decltype(&PQfreemem)> message_{nullptr, PQfreemem};
  std::vector<Session::Row> rows_;
  bool is_busy_ = false;
  bool is_copying_ = false;
};

}  // namespace streams::link
