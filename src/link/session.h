// Where a set-up's statements run: in a backend at the far end of a link, or in this very process. Each statement is a
// transaction of its own, unless this process runs it and is inside one.
#pragma once

#include "pg/server.h"

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pg/wait.h"

namespace streams::link {

class Session {
 public:
  using Row = std::vector<std::optional<std::string>>;

  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  virtual ~Session() = default;

  // With nothing else in flight: runs a statement whose parameters are text, and waits for its rows.
  virtual std::vector<Row> query(const char* sql, const Row& parameters) = 0;

  virtual void prepare(const char* name, const char* sql, std::span<const Oid> types) = 0;
  // Starts a prepared statement with binary parameters and a binary result.
  virtual void send(const char* name, std::span<const std::string_view> parameters) = 0;
  // Moves bytes in both directions without waiting. Returns the oldest statement's rows once they are complete.
  virtual std::optional<std::vector<Row>> poll() = 0;

  // The far side counts as gone after this long without an answer, while one is due.
  virtual void set_silence_limit(pg::Milliseconds /*limit*/) {}
  // What to wait for before the next poll().
  virtual pgsocket socket() const { return PGINVALID_SOCKET; }
  // Whether the socket is full. What is sent now only piles up in libpq, which moves the whole pile at every write.
  virtual bool is_congested() const { return false; }
};

// Empty for NULL, or if there is none.
std::optional<std::string> first_value(std::vector<Session::Row> rows);

}  // namespace streams::link
