// A transaction at the far end of a link that ends as the local one does.
//
// It begins when it is first used, has a savepoint for each local subtransaction that uses it, and commits just before
// the local transaction. An abort closes the connection.
//
// The two commits are not atomic. If the second fails, the far end is ahead, and whoever writes there must leave what
// tells the next try so. It is never ahead by more than that one transaction: all earlier WAL here is made durable
// first.
#pragma once

#include "pg/server.h"

#include <deque>

#include "link/borrower.h"

namespace streams::link {

class JoinedTransaction {
 public:
  // Gets a statement's count of rows, or its one value. For a statement that has failed it gets that failure instead,
  // and may add to it. It throws if it is not content.
  using Check = std::function<void(const std::optional<std::string>& answer, Failure* failure)>;

  // `name` is the connection's application_name there. Only our own processes keep it for their next transaction.
  static JoinedTransaction& with(Oid server, Oid role, const std::string& name);

  JoinedTransaction(LinkOptions options, const std::string& name);

  // Differs for each connection, and after a rollback to a savepoint. What is cached of the far end goes by it.
  std::uint64_t generation() const { return generation_; }
  // Whether session_replication_role is replica there.
  bool is_replica() const { return is_replica_; }
  int major_version() const { return connection_.major_version(); }
  // The fraction digits of the database's lc_monetary.
  int money_digits() const { return money_digits_; }

  // The first value of a statement, under our pinned settings. It may call the routines of streams_catalog.
  std::optional<std::string> ask(const std::string& statement, const Session::Row& parameters = {});
  // Lends those routines for a statement of send(), and returns its text.
  std::string ready(const std::string& statement);

  // Starts a statement on users' tables, under the database's own settings. Its parameters are binary.
  void send(const std::string& statement, std::span<const std::string_view> parameters, Check check = {});
  // Until the transaction ends, a statement of send() that waits for a lock soon fails.
  void wait_briefly_for_locks();
  // Has deferred constraints checked now.
  void check_constraints(Check check = {});
  // Returns once all statements have been checked.
  void await();

  // Says that there is something to commit there.
  void note_change() { has_changes_ = true; }
  bool has_changes() const { return has_changes_; }

 private:
  enum class Settings { Pinned, Databases, Unknown };

  static void on_transaction(XactEvent event, void* argument);
  static void on_subtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId parent, void* argument);

  bool is_usable(const LinkOptions& options);
  void enter();
  void unwind();
  void commit();
  void end_subtransaction(bool is_committed);
  void use_pinned_settings();
  void use_databases_settings();
  void queue(const std::string& statement, std::span<const std::string_view> parameters, Check check);
  void end_batch();
  bool take_answers();
  void check_answers(std::vector<Session::Row> rows);

  LinkOptions options_;
  Connection connection_;
  Borrower borrower_{connection_};
  std::uint64_t generation_;
  bool is_replica_ = false;
  int money_digits_ = 0;

  // The local nesting level at which the transaction began there; zero while none is open.
  int first_level_ = 0;
  // Those of the levels from 2 on, each with what had been lent before it. The first `live_` have not ended here.
  std::vector<Borrower::Loans> savepoints_;
  std::size_t live_ = 0;
  // The outermost of the others that is to be rolled back.
  std::optional<std::size_t> aborted_;
  Settings settings_ = Settings::Pinned;
  bool is_brief_ = false;
  bool has_changes_ = false;
  bool is_broken_ = false;

  std::unordered_map<std::string, std::string> prepared_;
  std::uint64_t prepared_count_ = 0;
  std::deque<Check> checks_;
  std::size_t batch_bytes_ = 0;
};

}  // namespace streams::link
