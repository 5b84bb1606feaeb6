// A downstream capture's hold on its source: the connections, the slot, and the proof that it is the same source.
//
// A position means something only within one history of a server, and a stock server does not name its histories. So
// the capture keeps a *witness*: its last transaction with a change. A server that has been started, promoted or
// replaced since then must send that transaction again, and none between it and the capture's position.
#pragma once

#include "pg/server.h"

#include "capture/downstream/queries.h"
#include "format/pgoutput.h"
#include "link/borrower.h"
#include "link/copy_connection.h"
#include "runtime/worker.h"

namespace streams::capture::downstream {

struct ServerState {
  bool is_standby = false;
  // In microseconds.
  std::int64_t start = 0;
  Scn wal_end = kNoScn;
  bool has_slot = false;
  Scn confirmed = kNoScn;
  Scn restart = kNoScn;
  bool is_active = false;
  bool is_lost = false;
  // Whether the slot's sender has nothing to do.
  bool is_idle = false;
};

class SourceLink {
 public:
  // Exits if the capture has been dropped.
  explicit SourceLink(const runtime::Worker& worker);

  const std::string& object_name() const { return row_.object_name; }
  const std::string& source_database() const { return row_.source_database; }
  int major_version() const { return source_->major_version(); }
  // Runs a statement that may call routines of streams_catalog, at the source or else at its primary.
  std::optional<std::string> ask(const char* statement, const link::Session::Row& parameters = {});
  Scn write_mark();
  ServerState state();
  // Whether the link's options are no longer those of the connections.
  bool has_link_changed() const;

  // Makes the publication and the slot, and records the capture's first SCN. It waits for open transactions.
  void make_start_point();
  // Throws a gap unless the slot can deliver all that follows `start`, of the history that the capture has seen.
  // Returns the witness from now on.
  queries::Witness check_source(std::uint64_t system_id, Scn start);
  // A replication connection that is ready for start_stream().
  std::unique_ptr<link::CopyConnection> connect() const;
  void start_stream(link::CopyConnection& connection, Scn start, bool may_stream);
  // Whether streams are in pgoutput's binary mode, which costs both ends less.
  bool is_binary() const { return !row_.needs_text && major_version() >= 14; }
  pg::Milliseconds network_timeout() const { return options_.network_timeout; }

 private:
  void read_row();
  std::unique_ptr<link::Connection> open(const link::LinkOptions& options);
  void check_witness(const queries::Witness& witness, Scn confirmed);

  const runtime::Worker& worker_;
  queries::Downstream row_;
  link::LinkOptions options_;
  std::unique_ptr<link::Connection> source_;
  // Null unless the source is a standby.
  std::unique_ptr<link::Connection> primary_;
  std::optional<link::Borrower> borrower_;
};

// The next message of a stream that has been started. Throws a gap if the sender lacks what the stream is made of.
std::optional<std::string_view> read_stream(link::CopyConnection& stream, bool waits);

struct NewSlot {
  Scn scn = kNoScn;
  // Empty unless it is exported.
  std::string snapshot;
};

// Over a replication connection. A temporary slot exports its snapshot, until the connection is used again. `primary`
// is set if the source is a standby, whose slot starts only after some activity there.
NewSlot create_slot(link::CopyConnection& connection, const std::string& name, bool is_temporary,
                    link::Connection* primary);
Scn scn_from_text(const std::optional<std::string>& text);

}  // namespace streams::capture::downstream
