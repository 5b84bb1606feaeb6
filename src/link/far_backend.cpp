// What a second connection can tell about the backend at the far end of the first.
#include "pg/server.h"

#include "link/connection.h"

#include <sys/ioctl.h>

namespace streams::link {
namespace {

using namespace std::chrono_literals;

// A pool that shares backends has one free at once: the first connection's. A session pool that is full has none.
constexpr auto kPoolAnswerTime = 2s;

// No search_path is set on this connection.
constexpr const char* kWaitType = "SELECT wait_event_type FROM pg_catalog.pg_stat_get_activity($1::pg_catalog.int4)";

// In verbose form, libpq follows the severity of a server's message with its SQLSTATE.
bool is_from_server(const Failure& failure) {
  const std::string& text = failure.message;
  const std::size_t severity_end = text.find(":  ");
  return failure.sqlstate != sqlstate::kConnectionFailure ||
         (severity_end != std::string::npos && text.find(": ", severity_end + 1) == severity_end + 8);
}

}  // namespace

std::string Connection::backend_pid() { return query("SELECT pg_catalog.pg_backend_pid()").at(0).at(0).value_or(""); }

// Detects a pool that shares backends between transactions. However it picks them, either one connection sees two
// backends, or two connections see the same one.
bool Connection::shares_backends() {
  const std::string mine = backend_pid();
  if (backend_pid() != mine) return true;
  try {
    Connection other(*this, std::min<pg::Milliseconds>(silence_limit_, kPoolAnswerTime));
    const std::string others = other.backend_pid();
    if (others == mine || other.backend_pid() != others) return true;
  } catch (const pg::ServerError&) {
    throw;
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): a pool that is full tells nothing
  }
  return backend_pid() != mine;
}

void Connection::pin_pooled_backend() {
  if (shares_backends()) {
    throw Failure(sqlstate::kNotReady,
                  cat("database link ", options_.link_name,
                      " leads to a connection pool in transaction or statement mode, but a link needs a backend of "
                      "its own: point it at the server itself, or at a pool with pool_mode = session"),
                  "ALTER SERVER changes a link's host, port and dbname.");
  }
  query("BEGIN ISOLATION LEVEL READ COMMITTED, READ WRITE");
  is_pooled_ = true;
}

// A far end that answers, but has no connection to spare, counts as busy.
bool Connection::is_backend_busy() const {
  bool has_logged_in = false;
  try {
    Connection other(*this, silence_limit_);
    has_logged_in = true;
    const std::vector<Row> rows = other.query(kWaitType, {backend_pid_});
    if (rows.empty()) return false;
    const std::optional<std::string>& wait_type = rows.front().at(0);
    return wait_type != "Client" && (wait_type != "Lock" || patience_ == Patience::WhileBusyOrBlocked);
  } catch (const pg::ServerError&) {
    throw;
  } catch (const Failure& failure) {
    return is_from_server(failure) || (is_pooled_ && has_logged_in);
  }
}

void Connection::note_moving_bytes() {
  int unread = 0;
  int undelivered = 0;
  ioctl(socket(), FIONREAD, &unread);
  ioctl(socket(), TIOCOUTQ, &undelivered);
  if (std::exchange(undelivered_bytes_, undelivered) != undelivered || unread > 0)
    last_sign_of_life_ = pg::Clock::now();
}

void Connection::note_busy_backend() {
  const auto now = pg::Clock::now();
  const pg::Milliseconds interval = silence_limit_ / 3;
  if (now < std::max(last_sign_of_life_, last_inquiry_) + interval) return;
  // If our caller has been away, the backend may have been busy until a moment ago.
  if (last_inquiry_ < last_sign_of_life_) last_sign_of_life_ = now - interval;
  last_inquiry_ = now;
  if (is_backend_busy()) last_sign_of_life_ = pg::Clock::now();
  note_moving_bytes();
}

}  // namespace streams::link
