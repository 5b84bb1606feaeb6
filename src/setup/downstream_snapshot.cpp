#include "pg/server.h"

#include "setup/downstream_snapshot.h"

#include "capture/downstream/source_link.h"
#include "pg/query.h"
#include "setup/downstream_reader.h"

namespace streams::setup {

using link::CopyConnection;

void DownstreamSnapshot::take(const std::function<void()>& first_look) {
  const std::optional<capture::downstream::queries::Downstream> source =
      capture::downstream::queries::downstream(route_.capture_id);
  if (!source) proc_exit(0);
  application_name_ = source->object_name;
  std::optional<link::Connection> primary;
  pg::in_transaction([&] {
    options_ = link::options_of(source->server, route_.owner);
    if (source->primary_server != source->server)
      primary.emplace(link::options_of(source->primary_server, route_.owner), application_name_);
  });
  holder_ = borrow();
  meaning_.emplace(*holder_);
  {
    CopyConnection maker(options_, application_name_, CopyConnection::Kind::Replication);
    const capture::downstream::NewSlot slot = capture::downstream::create_slot(
        maker, cat(application_name_, "_", MyProcPid), true, primary ? &*primary : nullptr);
    scn_ = slot.scn;
    const link::Session::Row held = holder_->run(queries::snapshot_holding(slot.snapshot)).at(0);
    exported_name_ = held.at(0).value_or("");
    await_decoded_commits(held.at(1).value_or(""));
  }
  pg::in_transaction(first_look);
}

// A commit is in WAL before others can see it. Reading its rows in between would mark them as aborted.
void DownstreamSnapshot::await_decoded_commits(const std::string& contents) {
  Connection connection = borrow();
  while (link::first_value(connection->run(queries::unfinished_commits(contents))) == "t")
    pg::wait(pg::Milliseconds(5));
  give_back(std::move(connection));
}

void DownstreamSnapshot::release() {
  idle_.clear();
  holder_.reset();
}

std::vector<std::unique_ptr<TableReader>> DownstreamSnapshot::readers_of(std::span<const Oid> tables) {
  std::vector<std::unique_ptr<TableReader>> readers;
  for (const std::string& tree : queries::source_trees(route_.capture_id, exported_name_, tables))
    readers.push_back(std::make_unique<DownstreamReader>(*this, tree));
  return readers;
}

DownstreamSnapshot::Connection DownstreamSnapshot::borrow() {
  if (idle_.empty())
    return std::make_unique<CopyConnection>(options_, application_name_, CopyConnection::Kind::Ordinary);
  Connection connection = std::move(idle_.back());
  idle_.pop_back();
  return connection;
}

void DownstreamSnapshot::check_held() { holder_->run(queries::kPing); }

}  // namespace streams::setup
