#include "pg/server.h"

#include "capture/downstream/source_link.h"

#include "capture/queries.h"
#include "pg/function.h"
#include "pg/query.h"
#include "runtime/fault_point.h"

namespace streams::capture::downstream {
namespace {

using namespace std::chrono_literals;
using link::CopyConnection;
namespace pgoutput = format::pgoutput;

struct Identity {
  std::uint64_t system_id = 0;
  std::int64_t timeline = 0;
};

template <typename Number>
Number number_from_text(const std::optional<std::string>& text) {
  Number number = 0;
  if (text) std::from_chars(text->data(), text->data() + text->size(), number);
  return number;
}

link::Session::Row only_row(std::vector<link::Session::Row> rows, std::size_t columns) {
  if (rows.size() != 1 || rows.front().size() < columns)
    throw Failure(sqlstate::kProtocolViolation, "the source's answer has the wrong shape");
  return std::move(rows.front());
}

Identity identify(CopyConnection& connection) {
  const link::Session::Row row = only_row(connection.run("IDENTIFY_SYSTEM"), 2);
  return {number_from_text<std::uint64_t>(row[0]), number_from_text<std::int64_t>(row[1])};
}

void nudge(link::Connection& primary) {
  primary.query("SELECT txid_current()");
  primary.query(
      cat(queries::kLogStandbySnapshot, " WHERE has_function_privilege('pg_log_standby_snapshot()', 'EXECUTE')")
          .c_str());
}

}  // namespace

Scn scn_from_text(const std::optional<std::string>& text) {
  if (!text) return kNoScn;
  return Scn{pg::call([&] { return DatumGetLSN(DirectFunctionCall1(pg_lsn_in, CStringGetDatum(text->c_str()))); })};
}

std::optional<std::string_view> read_stream(CopyConnection& stream, bool waits) {
  try {
    return waits ? stream.next() : stream.poll();
  } catch (const Failure& failure) {
    // The slot or the publication. A sender looks the latter up as of each change, so making it again does not help.
    if (failure.sqlstate == sqlstate::kUndefinedObject) throw gap(failure.message);
    throw;
  }
}

NewSlot create_slot(CopyConnection& connection, const std::string& name, bool is_temporary, link::Connection* primary) {
  // A failover slot follows a source to its standby.
  const bool may_fail_over = connection.major_version() >= 17 && primary == nullptr;
  connection.start(cat("CREATE_REPLICATION_SLOT ", name,
                       is_temporary    ? " TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT"
                       : may_fail_over ? " LOGICAL pgoutput (SNAPSHOT 'nothing', FAILOVER)"
                                       : " LOGICAL pgoutput NOEXPORT_SNAPSHOT"));
  for (connection.poll(); connection.is_busy(); connection.poll()) {
    if (!pg::wait(100ms, connection.socket(), WL_SOCKET_READABLE) && primary != nullptr) nudge(*primary);
  }
  const link::Session::Row row = only_row(connection.take_rows(), 3);
  return {scn_from_text(row[1]), row[2].value_or("")};
}

SourceLink::SourceLink(const runtime::Worker& worker) : worker_(worker) {
  read_row();
  pg::in_transaction([&] { options_ = link::options_of(row_.server, worker.user()); });
  source_ = open(options_);
  if (row_.primary_server != row_.server && !state().is_standby) {
    queries::forget_primary(worker.id());
  } else if (row_.primary_server != row_.server) {
    link::LinkOptions options;
    pg::in_transaction([&] { options = link::options_of(row_.primary_server, worker.user()); });
    primary_ = open(options);
  }
  borrower_.emplace(primary_ ? *primary_ : *source_);
  // Whoever drops the capture from now on ends these connections before it clears the source.
  read_row();
}

void SourceLink::read_row() {
  const std::optional<queries::Downstream> row = queries::downstream(worker_.id());
  if (!row) proc_exit(0);
  row_ = *row;
}

std::unique_ptr<link::Connection> SourceLink::open(const link::LinkOptions& options) {
  auto connection = std::make_unique<link::Connection>(options, row_.object_name, link::Patience::WhileBusy);
  connection->query("SELECT set_config('application_name', $1, false)", {row_.object_name});
  return connection;
}

std::optional<std::string> SourceLink::ask(const char* statement, const link::Session::Row& parameters) {
  return borrower_->ask(statement, parameters);
}

Scn SourceLink::write_mark() { return scn_from_text(ask(queries::kWriteMark)); }

ServerState SourceLink::state() {
  const link::Session::Row row = only_row(source_->query(queries::kServerState, {row_.object_name}), 9);
  return {row[0] == "t",         number_from_text<std::int64_t>(row[1]),
          scn_from_text(row[2]), row[3] == "t",
          scn_from_text(row[4]), scn_from_text(row[5]),
          row[6].has_value(),    row[7] == "t",
          row[8] == "t"};
}

bool SourceLink::has_link_changed() const {
  bool has_changed = false;
  pg::in_transaction(
      [&] { has_changed = link::options_of(row_.server, worker_.user()).keywords != options_.keywords; });
  return has_changed;
}

std::unique_ptr<CopyConnection> SourceLink::connect() const {
  return std::make_unique<CopyConnection>(options_, row_.object_name, CopyConnection::Kind::Replication);
}

void SourceLink::make_start_point() {
  // An earlier attempt may have left a slot. Nobody has been told an SCN of it.
  while (state().is_active) {
    source_->query(queries::kEndSender, {row_.object_name});
    pg::wait(10ms);
  }
  source_->query(queries::kDropSlot, {row_.object_name});
  // Decoding fails for a change that is older than the publication.
  ask(queries::kSetUpPublication, {row_.object_name, "true"});
  for (const Scn made = write_mark(); state().wal_end < made;) pg::wait(20ms);
  const std::unique_ptr<CopyConnection> connection = connect();
  read_row();
  const Identity identity = identify(*connection);
  const NewSlot slot = create_slot(*connection, row_.object_name, false, primary_.get());
  // Not earlier: the old facts are the only way to find a table that was renamed while the slot was being made.
  queries::forget_source_tables(worker_.id());
  read_row();
  runtime::reach(runtime::FaultPoint::CaptureAfterSlotCreated);
  capture::queries::record_start_point(worker_.id(), slot.scn, identity.system_id, identity.timeline);
}

queries::Witness SourceLink::check_source(std::uint64_t system_id, Scn start) {
  const std::string slot = cat("replication slot \"", row_.object_name, "\" at ", row_.source_database);
  if (const Identity found = identify(*connect()); found.system_id != system_id) {
    throw gap(cat("database link ", row_.source_database, " leads to another server, with system identifier ",
                  found.system_id, " instead of ", system_id));
  }
  const ServerState server = state();
  if (server.is_standby && !primary_) {
    throw link::connection_failure(row_.source_database, "it leads to a standby now, and not to the primary");
  }
  if (!server.has_slot) throw gap(cat(slot, " does not exist"));
  if (server.is_lost) throw gap(cat(slot, " has been invalidated"));
  if (server.confirmed > start)
    throw gap(cat(slot, " stands at ", server.confirmed, ", but changes are needed from ", start));
  queries::Witness witness = queries::witness(worker_.id());
  if (server.wal_end < std::max(start, witness.until)) {
    const std::string cause =
        cat(row_.source_database, " has WAL only up to ", server.wal_end, ", and the capture is at ", start);
    // A standby that has been restarted replays some of it again.
    throw server.is_standby ? link::connection_failure(row_.source_database, cause) : gap(cause);
  }
  if (witness.server_start != server.start && witness.until > server.confirmed)
    check_witness(witness, server.confirmed);
  witness.server_start = server.start;
  queries::store_witness(worker_.id(), witness);
  return witness;
}

void SourceLink::check_witness(const queries::Witness& witness, Scn confirmed) {
  const std::unique_ptr<CopyConnection> connection = connect();
  start_stream(*connection, confirmed, false);
  pgoutput::Reader reader;
  format::Transaction open;
  format::Transaction last;
  for (Scn reached = kNoScn; reached < witness.until;) {
    const std::optional<std::string_view> bytes = read_stream(*connection, true);
    if (!bytes) throw link::connection_failure(row_.source_database, "the server has ended the stream");
    const pgoutput::Frame frame = pgoutput::read_frame(*bytes);
    if (frame.message.empty()) {
      reached = frame.position;
      connection->send(pgoutput::status_update(kNoScn, kNoScn, 0, false));
      continue;
    }
    const pgoutput::Message message = reader.read(frame.message);
    if (const auto* begin = std::get_if<pgoutput::Begin>(&message)) open = begin->transaction;
    if (open.commit_scn > witness.until) break;
    if (std::holds_alternative<pgoutput::Row>(message) || std::holds_alternative<pgoutput::Truncate>(message))
      last = open;
  }
  const bool is_due = witness.scn > confirmed && witness.commit_time != 0;
  if (is_due ? last.commit_scn != witness.scn || last.commit_time != witness.commit_time
             : last.commit_scn > witness.scn) {
    throw gap(
        cat(row_.source_database, " has another history now: up to SCN ", witness.until,
            " it has not the transactions that were captured. It has been set back, or has failed over and lost some"));
  }
}

void SourceLink::start_stream(CopyConnection& connection, Scn start, bool may_stream) {
  // The sender of a connection that was cut may not have noticed.
  for (const auto began = pg::Clock::now(); state().is_active; pg::wait(5ms)) {
    if (pg::Clock::now() > began + 200ms) source_->query(queries::kEndSender, {row_.object_name});
  }
  const bool streams = may_stream && connection.major_version() >= 14;
  connection.start(cat("START_REPLICATION SLOT ", row_.object_name, " LOGICAL ", start, " (publication_names '",
                       row_.object_name, is_binary() ? "', binary 'true" : "", "', proto_version ",
                       streams ? "'2', streaming 'on')" : "'1')"));
}

STREAMS_FUNCTION(check_may_replicate) {
  try {
    const CopyConnection connection(link::options_of(PG_GETARG_OID(0), PG_GETARG_OID(1)), "pg_streams",
                                    CopyConnection::Kind::Replication);
  } catch (const pg::ServerError&) {
    throw;
  } catch (Failure& failure) {
    failure.message = cat("the link cannot log in for replication: ", failure.message);
    failure.hint =
        "The link must not lead to a pooler, and its role needs ALTER ROLE ... REPLICATION, or the "
        "replication role of a managed service.";
    throw;
  }
  return pg::kVoid;
}

}  // namespace streams::capture::downstream
