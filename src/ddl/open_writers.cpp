#include "pg/server.h"

#include "ddl/open_writers.h"

#include "ddl/queries.h"
#include "ddl/renames.h"
#include "pg/names.h"
#include "pg/wait.h"

namespace streams::ddl {
namespace {

using pg::as;
using pg::Clock;
using pg::Milliseconds;

// If there is no moment without a writer within this time and this many tries, the statement gives up.
constexpr Milliseconds kLongestSearch{5000};
constexpr int kMostTries = 100;
constexpr Milliseconds kLongestSleep{20};

struct ChangedObject {
  ObjectAddress address;
  // Whether other statements' text may mean something else after it.
  bool affects_ddl;
  SubTransactionId subtransaction = GetCurrentSubTransactionId();
};

// Of the present transaction.
std::vector<ChangedObject> changed_objects;

// Every transaction that has run DDL holds this, as a writer holds a table.
LOCKTAG tag_of_ddl() {
  const Oid extension = pg::call([] { return get_extension_oid("pg_streams", false); });
  LOCKTAG tag;
  SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, extension, 1);
  return tag;
}

// Held by a transaction while it polls, since the server knows nothing of that wait.
LOCKTAG tag_of_polling() {
  LOCKTAG tag = tag_of_ddl();
  tag.locktag_field4 = 2;
  return tag;
}

LOCKTAG tag_of_table(Oid table) {
  LOCKTAG tag;
  SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
  return tag;
}

ObjectAddress row_type_of(Oid relation) {
  return {TypeRelationId, pg::call([&] { return get_rel_type_id(relation); }), 0};
}

std::vector<ChangedObject> changes_to_relation(Node* command, const Subject& subject) {
  const Oid relation = subject.address.objectId;
  if (subject.relation_kind == RELKIND_COMPOSITE_TYPE) {
    if (IsA(command, AlterTableStmt) || IsA(command, RenameStmt)) return {{row_type_of(relation), true}};
  } else if (step_of(command, AT_AddColumn) != nullptr || step_of(command, AT_DropColumn) != nullptr) {
    return {{row_type_of(relation), false}};
  } else if (subject.relation_kind == RELKIND_PARTITIONED_TABLE) {
    // Whoever writes to a partition by its own name does not lock the parent.
    const bool is_renamed = IsA(command, RenameStmt) && as<RenameStmt>(command)->subname == nullptr;
    if (is_renamed || IsA(command, AlterObjectSchemaStmt)) return {{subject.address, false}};
  }
  return {};
}

std::vector<ChangedObject> replaced_functions(const format::TableName& name) {
  std::vector<ChangedObject> functions;
  for (const Oid id : queries::functions_named(name)) {
    functions.push_back({{ProcedureRelationId, id, 0}, false});
  }
  return functions;
}

std::vector<ChangedObject> changes_of(Node* command, const Subject& subject) {
  if (subject.relation_kind != '\0') return changes_to_relation(command, subject);
  switch (nodeTag(command)) {
    case T_RenameStmt:
    case T_AlterObjectSchemaStmt:
      return {{subject.address, true}};
    case T_AlterEnumStmt:
      if (as<AlterEnumStmt>(command)->oldVal == nullptr) return {};
      return {{subject.address, true}};
    case T_AlterDomainStmt: {
      // To validate a constraint, the server locks the tables itself.
      Node* added = as<AlterDomainStmt>(command)->def;
      if (added == nullptr || !IsA(added, Constraint) || !as<Constraint>(added)->skip_validation) return {};
      return {{subject.address, false}};
    }
    case T_CreateFunctionStmt:
      if (!as<CreateFunctionStmt>(command)->replace) return {};
      return replaced_functions(subject.object);
    case T_AlterFunctionStmt:
    case T_AlterExtensionStmt:
    case T_AlterTSConfigurationStmt:
    case T_AlterTSDictionaryStmt:
      return {{subject.address, false}};
    default:
      return {};
  }
}

std::vector<Oid> captured_tables_using(std::span<const ChangedObject> objects) {
  std::set<Oid> tables;
  for (const ChangedObject& object : objects) {
    const std::vector<Oid> found = queries::tables_using(object.address);
    tables.insert(found.begin(), found.end());
  }
  std::erase_if(tables, [](Oid table) {
    const std::optional<Subject> subject = subject_of_relation(table);
    return !subject || !queries::are_rows_captured(*subject);
  });
  return {tables.begin(), tables.end()};
}

bool try_to_lock(const LOCKTAG& tag) {
  return pg::call([&] { return LockAcquire(&tag, ShareLock, false, true); }) != LOCKACQUIRE_NOT_AVAIL;
}

void unlock(const LOCKTAG& tag) {
  pg::call([&] { LockRelease(&tag, ShareLock, false); });
}

std::vector<VirtualTransactionId> writers_of(const LOCKTAG& tag) {
  int count = 0;
  VirtualTransactionId* found = pg::call([&] { return GetLockConflicts(&tag, ShareLock, &count); });
  std::vector<VirtualTransactionId> writers(found, found + count);
  pfree(found);
  return writers;
}

// In any circle of transactions that poll for each other, this holds for at least one.
bool must_give_way_to(const VirtualTransactionId& writer) {
  VirtualTransactionId own;
  GET_VXID_FROM_PGPROC(own, *MyProc);
  return own.localTransactionId >= writer.localTransactionId &&
         std::ranges::any_of(writers_of(tag_of_polling()), [&](const VirtualTransactionId& poller) {
           return VirtualTransactionIdEquals(poller, writer);
         });
}

// One wait, for the writers that some objects affect.
class WriterWait {
 public:
  explicit WriterWait(std::span<const ChangedObject> objects)
      : objects_(objects.begin(), objects.end()), tables_(captured_tables_using(objects)) {
    if (std::ranges::any_of(objects, &ChangedObject::affects_ddl)) ddl_ = tag_of_ddl();
  }

  bool affects_anyone() const { return ddl_ || !tables_.empty(); }

  void outlast_present_writers() {
    std::vector<std::pair<LOCKTAG, std::vector<VirtualTransactionId>>> present;
    if (ddl_) present.emplace_back(*ddl_, writers_of(*ddl_));
    for (const Oid table : tables_) present.emplace_back(tag_of_table(table), writers_of(tag_of_table(table)));
    for (const auto& [tag, writers] : present) outlast(tag, writers);
  }

  // The locks last until the transaction ends.
  void lock_when_free() {
    for (int tries = 1; const std::optional<LOCKTAG> busy = try_to_lock_all(); ++tries) {
      if (tries >= kMostTries && Clock::now() - start_ > kLongestSearch) {
        throw failure("55P03", *busy, "They overlap, and have not left a moment in which it could commit.");
      }
      const std::vector<VirtualTransactionId> writers = writers_of(*busy);
      pause(*busy, Milliseconds{1});
      outlast(*busy, writers);
    }
  }

 private:
  // Returns a lock that another has, and then holds none.
  std::optional<LOCKTAG> try_to_lock_all() {
    if (ddl_ && !try_to_lock(*ddl_)) return ddl_;
    pg::call([] { AcceptInvalidationMessages(); });
    if (std::exchange(invalidations_, SharedInvalidMessageCounter) != SharedInvalidMessageCounter) {
      tables_ = captured_tables_using(objects_);
    }
    const auto busy = std::ranges::find_if_not(tables_, try_to_lock, tag_of_table);
    if (busy == tables_.end()) return {};
    std::ranges::for_each(tables_.begin(), busy, unlock, tag_of_table);
    if (ddl_) unlock(*ddl_);
    // The next try begins with it, so as not to lock the others in vain.
    std::iter_swap(tables_.begin(), busy);
    return tag_of_table(tables_.front());
  }

  // It polls, since the server could choose a writer as the victim of a deadlock that it knew of.
  void outlast(const LOCKTAG& tag, std::span<const VirtualTransactionId> writers) {
    if (writers.empty()) return;
    const LOCKTAG polling = tag_of_polling();
    pg::call([&] { LockAcquire(&polling, RowExclusiveLock, false, false); });
    Milliseconds sleep{1};
    for (const VirtualTransactionId& writer : writers) {
      const Clock::time_point suspect_from = Clock::now() + Milliseconds{DeadlockTimeout};
      while (!pg::call([&] { return VirtualXactLock(writer, false); })) {
        pause(tag, std::exchange(sleep, std::min(sleep + Milliseconds{1}, kLongestSleep)));
        if (Clock::now() > suspect_from && must_give_way_to(writer)) {
          throw failure("40P01", tag, "One of them has DDL that waits for open transactions too.");
        }
      }
    }
    pg::call([&] { LockRelease(&polling, RowExclusiveLock, false); });
  }

  void pause(const LOCKTAG& busy, Milliseconds sleep) {
    pg::wait(sleep);
    if (LockTimeout > 0 && Clock::now() - start_ > Milliseconds{LockTimeout}) {
      throw failure("55P03", busy, "They did not end within lock_timeout.");
    }
    if (Clock::now() - last_look_ < Milliseconds{DeadlockTimeout} / 4) return;
    last_look_ = Clock::now();
    const std::int32_t waiter = queries::process_waiting_for_us(tables_);
    if (busy.locktag_type == LOCKTAG_RELATION) queries::cancel_autovacuum(busy.locktag_field2);
    if (waiter != 0) throw failure("40P01", busy, cat("Process ", waiter, " waits for this transaction meanwhile."));
  }

  Failure failure(std::string_view state, const LOCKTAG& busy, std::string detail) const {
    const auto name_of = [](Oid table) {
      const ObjectAddress address{RelationRelationId, table, 0};
      const char* name = pg::call([&] { return getObjectIdentity(&address, true); });
      return name != nullptr ? std::string(name) : cat(table);
    };
    const bool is_table = busy.locktag_type == LOCKTAG_RELATION;
    std::string names;
    for (const Oid table : tables_) names += cat(names.empty() ? "" : ", ", name_of(table));
    Failure result(state,
                   cat("replicated DDL cannot commit before the open transactions that ",
                       is_table ? cat("write to table ", name_of(busy.locktag_field2)) : "have run other DDL"),
                   is_table
                       ? cat("Try again. To have the writers wait instead, begin the transaction with: LOCK TABLE ",
                             names, " IN SHARE MODE")
                       : "Try again when they have ended.");
    result.detail = std::move(detail);
    return result;
  }

  std::vector<ChangedObject> objects_;
  // Other DDL may have added to the tables when this has moved.
  std::uint64_t invalidations_ = SharedInvalidMessageCounter;
  std::vector<Oid> tables_;
  std::optional<LOCKTAG> ddl_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_look_ = start_;
};

void lock_for_commit() {
  // The transaction may have dropped the extension.
  if (!OidIsValid(pg::call([] { return get_extension_oid("pg_streams", true); }))) return;
  pg::call([] { PushActiveSnapshot(GetTransactionSnapshot()); });
  WriterWait(changed_objects).lock_when_free();
  pg::call([] { PopActiveSnapshot(); });
}

void on_transaction_end(XactEvent event, void* /*argument*/) {
  if (changed_objects.empty()) return;
  if (event == XACT_EVENT_PRE_PREPARE) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot prepare a transaction whose replicated DDL must wait for open writers"),
            errhint("Run that statement in an ordinary transaction."));
  }
  if (event == XACT_EVENT_PRE_COMMIT) pg::entry(lock_for_commit);
  changed_objects.clear();
}

void on_subtransaction_end(SubXactEvent event, SubTransactionId ended, SubTransactionId /*parent*/,
                           void* /*argument*/) {
  if (event != SUBXACT_EVENT_ABORT_SUB) return;
  std::erase_if(changed_objects, [&](const ChangedObject& object) { return object.subtransaction >= ended; });
}

void watch_transaction() {
  static bool is_watching = false;
  if (is_watching) return;
  pg::call([] {
    RegisterXactCallback(on_transaction_end, nullptr);
    RegisterSubXactCallback(on_subtransaction_end, nullptr);
  });
  is_watching = true;
}

}  // namespace

void order_with_open_writers(Node* command, std::span<const Subject> subjects) {
  std::vector<ChangedObject> objects;
  for (const Subject& subject : subjects) std::ranges::copy(changes_of(command, subject), std::back_inserter(objects));
  const LOCKTAG ddl = tag_of_ddl();
  // Two renames would each wait for the other at the commit, so they take turns from the start.
  if (std::ranges::any_of(objects, &ChangedObject::affects_ddl)) {
    pg::call([&] { LockAcquire(&ddl, ShareUpdateExclusiveLock, false, false); });
  }
  // The wait at the commit is the one that counts. This one is better, since the statement holds no lock yet.
  if (WriterWait wait(objects); wait.affects_anyone()) {
    wait.outlast_present_writers();
    watch_transaction();
    std::ranges::copy(objects, std::back_inserter(changed_objects));
  }
  pg::call([&] {
    LockAcquire(&ddl, RowExclusiveLock, false, false);
    AcceptInvalidationMessages();
  });
}

}  // namespace streams::ddl
