#include "pg/server.h"

#include "link/joined_transaction.h"

#include "pg/function.h"
#include "pg/wal.h"
#include "runtime/fault_point.h"
#include "runtime/standbys.h"

namespace streams::link {
namespace {

// The far end answers once for each batch of statements.
constexpr std::size_t kBatchBytes = std::size_t{32} * 1024;
constexpr std::size_t kMostPrepared = 4000;

// Values travel as exact text, and money as in the C locale. With row security, a statement could miss rows unseen.
constexpr const char* kSetUpSession = R"(
    SELECT digits, set_config('application_name', $1, false), set_config('synchronous_commit', 'on', false),
           set_config('row_security', 'off', false), set_config('xmloption', 'content', false),
           set_config('extra_float_digits', '3', false), set_config('lc_monetary', 'C', false)
    FROM (SELECT scale(0::money::numeric) OFFSET 0) AS own (digits))";
constexpr const char* kTryReplicaRole = R"(
    DO $$BEGIN SET session_replication_role = replica; EXCEPTION WHEN insufficient_privilege THEN END$$)";

// Our temporary objects must hide none of the users'. Rows are found by key, whatever the statistics say.
constexpr const char* kUseDatabasesSettings = R"(
    SELECT pg_catalog.set_config(name, setting, true) IS NULL FROM (VALUES
        ('search_path', pg_catalog.concat_ws(
            ', ', nullif(pg_catalog.set_config('search_path', NULL, true), ''), 'pg_temp')),
        ('datestyle', NULL), ('intervalstyle', NULL), ('plan_cache_mode', 'force_generic_plan'),
        ('enable_seqscan', 'off'), ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'),
        ('enable_bitmapscan', 'off'), ('enable_nestloop', 'on'), ('enable_indexscan', 'on'),
        ('max_parallel_workers_per_gather', '0'), ('jit', 'off')) AS wanted (name, setting)
    ORDER BY 1 LIMIT 1)";
constexpr const char* kUsePinnedSettings = R"(
    DO $$BEGIN PERFORM pg_catalog.set_config(name, setting, true) FROM (VALUES
        ('search_path', 'pg_catalog, pg_temp'), ('datestyle', 'ISO'), ('intervalstyle', 'postgres'),
        ('plan_cache_mode', NULL), ('enable_seqscan', NULL), ('enable_hashjoin', NULL), ('enable_mergejoin', NULL),
        ('enable_bitmapscan', NULL), ('max_parallel_workers_per_gather', NULL)) AS wanted (name, setting); END$$)";

std::map<std::tuple<Oid, Oid, std::string>, std::unique_ptr<JoinedTransaction>> joined;
std::uint64_t last_generation = 0;

bool keeps_connections() {
  return MyBgworkerEntry != nullptr || std::string_view(application_name).starts_with("pg_streams ");
}

}  // namespace

JoinedTransaction& JoinedTransaction::with(Oid server, Oid role, const std::string& name) {
  static bool is_watching = false;
  if (!std::exchange(is_watching, true)) {
    pg::call([] {
      RegisterXactCallback(on_transaction, nullptr);
      RegisterSubXactCallback(on_subtransaction, nullptr);
    });
  }
  const std::tuple key(server, role, name);
  auto found = joined.find(key);
  if (found != joined.end() && found->second->first_level_ != 0) return *found->second;
  LinkOptions options = options_of(server, role);
  if (found == joined.end() || !found->second->is_usable(options)) {
    joined.erase(key);
    found = joined.emplace(key, std::make_unique<JoinedTransaction>(std::move(options), name)).first;
  }
  found->second->first_level_ = GetCurrentTransactionNestLevel();
  found->second->connection_.begin();
  return *found->second;
}

JoinedTransaction::JoinedTransaction(LinkOptions options, const std::string& name)
    : options_(std::move(options)),
      connection_(options_, name, Patience::WhileBusyOrBlocked),
      generation_(++last_generation) {
  money_digits_ = std::stoi(first_value(connection_.query(kSetUpSession, {name})).value_or("0"));
  connection_.query(kTryReplicaRole);
  is_replica_ = first_value(connection_.query("SHOW session_replication_role")) == "replica";
}

// It may have broken while it was idle, or the link may have been altered.
bool JoinedTransaction::is_usable(const LinkOptions& options) {
  connection_.set_silence_limit(options.network_timeout);
  try {
    connection_.poll();
    connection_.poll();
  } catch (const Failure&) {
    return false;
  }
  return options.keywords == options_.keywords;
}

void JoinedTransaction::on_transaction(XactEvent event, void* /*argument*/) {
  if (event == XACT_EVENT_ABORT || (event == XACT_EVENT_COMMIT && !keeps_connections())) {
    std::erase_if(joined, [](const auto& entry) { return entry.second->first_level_ != 0 || !keeps_connections(); });
  }
  if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE) return;
  pg::entry([&] {
    for (const auto& [key, transaction] : joined) {
      if (transaction->first_level_ == 0) continue;
      if (event == XACT_EVENT_PRE_PREPARE) {
        throw Failure(sqlstate::kFeatureNotSupported, cat("cannot PREPARE a transaction that has used database link ",
                                                          transaction->options_.link_name));
      }
      transaction->commit();
    }
  });
}

// Nothing may fail or wait here, so the savepoints there end with the next use.
void JoinedTransaction::on_subtransaction(SubXactEvent event, SubTransactionId /*own*/, SubTransactionId /*parent*/,
                                          void* /*argument*/) {
  if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB) return;
  const bool is_committed = event == SUBXACT_EVENT_COMMIT_SUB;
  std::erase_if(joined, [&](const auto& entry) {
    JoinedTransaction& transaction = *entry.second;
    const bool began_here = transaction.first_level_ == GetCurrentTransactionNestLevel();
    transaction.end_subtransaction(is_committed);
    return began_here && !is_committed;
  });
}

void JoinedTransaction::end_subtransaction(bool is_committed) {
  const int level = GetCurrentTransactionNestLevel();
  first_level_ = std::min(first_level_, level - 1);
  if (static_cast<int>(live_) + 1 < level) return;
  --live_;
  if (is_committed) return;
  aborted_ = live_;
  generation_ = ++last_generation;
  // They may point into what the abort has freed.
  std::ranges::fill(checks_, Check());
}

void JoinedTransaction::unwind() {
  if (is_broken_) throw connection_failure(options_.link_name, "the connection was lost in this transaction");
  if (const std::optional<std::size_t> aborted = std::exchange(aborted_, std::nullopt)) {
    is_broken_ = true;
    end_batch();
    connection_.discard_answers();
    checks_.clear();
    connection_.query(cat("ROLLBACK TO level_", *aborted).c_str());
    borrower_.go_back_to(savepoints_.at(*aborted));
    prepared_.clear();
    settings_ = Settings::Unknown;
    is_broken_ = false;
  }
  if (savepoints_.size() == live_) return;
  connection_.queue_command(cat("RELEASE level_", live_).c_str());
  savepoints_.resize(live_);
}

void JoinedTransaction::enter() {
  unwind();
  while (static_cast<int>(live_) + 1 < GetCurrentTransactionNestLevel()) {
    // Earlier statements belong to the level outside.
    if (!checks_.empty()) await();
    connection_.queue_command(cat("SAVEPOINT level_", live_++).c_str());
    savepoints_.push_back(borrower_.loans());
  }
}

void JoinedTransaction::commit() {
  unwind();
  end_batch();
  if (has_changes_) {
    pg::flush_wal();
    runtime::await_standbys();
  }
  await();
  if (has_changes_) runtime::reach(runtime::FaultPoint::LinkBeforeCommit);
  connection_.commit();
  if (has_changes_) runtime::reach(runtime::FaultPoint::LinkAfterCommit);
  first_level_ = 0;
  settings_ = Settings::Pinned;
  is_brief_ = has_changes_ = false;
}

void JoinedTransaction::use_pinned_settings() {
  if (std::exchange(settings_, Settings::Pinned) != Settings::Pinned) connection_.queue_command(kUsePinnedSettings);
}

void JoinedTransaction::use_databases_settings() {
  if (std::exchange(settings_, Settings::Databases) == Settings::Databases) return;
  queue(kUseDatabasesSettings, {}, {});
  if (!is_replica_) connection_.queue_command("SET CONSTRAINTS ALL DEFERRED");
}

std::string JoinedTransaction::ready(const std::string& statement) {
  if (const std::string* lent = borrower_.find(statement); lent != nullptr && !aborted_) return *lent;
  enter();
  use_pinned_settings();
  if (!checks_.empty()) await();
  return borrower_.ready(statement);
}

std::optional<std::string> JoinedTransaction::ask(const std::string& statement, const Session::Row& parameters) {
  const std::string lent = ready(statement);
  enter();
  use_pinned_settings();
  if (!checks_.empty()) await();
  try {
    return first_value(connection_.query(lent.c_str(), parameters));
  } catch (Failure& failure) {
    if (failure.sqlstate == "3F000") failure.hint.clear();
    throw;
  }
}

void JoinedTransaction::send(const std::string& statement, std::span<const std::string_view> parameters, Check check) {
  enter();
  use_databases_settings();
  queue(statement, parameters, std::move(check));
  if (batch_bytes_ < kBatchBytes) return;
  end_batch();
  while (take_answers() || connection_.is_congested()) {
    if (connection_.is_congested()) connection_.await_socket();
  }
}

void JoinedTransaction::wait_briefly_for_locks() {
  if (std::exchange(is_brief_, true)) return;
  enter();
  queue(
      "SELECT pg_catalog.set_config('lock_timeout', greatest(1, setting::pg_catalog.int4 / 4)::pg_catalog.text, true)"
      " FROM (SELECT (extract(epoch FROM pg_catalog.current_setting('deadlock_timeout')::interval) * 1000)) AS"
      " own (setting)",
      {}, {});
}

void JoinedTransaction::check_constraints(Check check) {
  send("SELECT", {});
  connection_.queue_command("SET CONSTRAINTS ALL IMMEDIATE");
  // A failure goes to the next statement that has a check.
  queue("SELECT", {}, std::move(check));
  connection_.queue_command("SET CONSTRAINTS ALL DEFERRED");
}

void JoinedTransaction::queue(const std::string& statement, std::span<const std::string_view> parameters, Check check) {
  if (prepared_.size() >= kMostPrepared) {
    connection_.queue_command("DEALLOCATE ALL");
    prepared_.clear();
  }
  const auto [entry, is_new] = prepared_.try_emplace(statement);
  if (is_new) {
    entry->second = cat("s", ++prepared_count_);
    connection_.queue_preparation(entry->second.c_str(), statement.c_str());
  }
  connection_.queue_prepared(entry->second.c_str(), parameters);
  checks_.push_back(std::move(check));
  batch_bytes_ += 64;
  for (const std::string_view parameter : parameters) batch_bytes_ += parameter.size();
}

void JoinedTransaction::end_batch() {
  batch_bytes_ = 0;
  connection_.end_batch();
}

void JoinedTransaction::await() {
  end_batch();
  while (connection_.is_awaiting_answers()) {
    if (!take_answers()) connection_.await_socket();
  }
}

bool JoinedTransaction::take_answers() {
  std::optional<std::vector<Session::Row>> rows;
  try {
    rows = connection_.poll();
  } catch (Failure& failure) {
    check_answers(connection_.take_partial_answer());
    if (failure.sqlstate == "3F000") failure.hint.clear();
    if (!checks_.empty() && checks_.front()) checks_.front()(std::nullopt, &failure);
    throw;
  }
  if (rows) check_answers(std::move(*rows));
  return rows.has_value();
}

void JoinedTransaction::check_answers(std::vector<Session::Row> rows) {
  for (Session::Row& row : rows) {
    if (checks_.empty()) throw connection_failure(options_.link_name, "an answer has more rows than it should");
    const Check check = std::move(checks_.front());
    checks_.pop_front();
    if (check) check(first_value({std::move(row)}), nullptr);
  }
}

}  // namespace streams::link
