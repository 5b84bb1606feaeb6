#include "pg/server.h"

#include "ddl/recording.h"

#include "ddl/catalog.h"
#include "ddl/journal.h"
#include "ddl/renames.h"
#include "ddl/replay_scope.h"
#include "ddl/settings.h"
#include "ddl/warnings.h"
#include "ddl/wording.h"

namespace streams::ddl {
namespace {

using pg::as;

const PartitionCmd* concurrent_detach_in(Node* command) {
  const AlterTableCmd* step = step_of(command, AT_DetachPartition);
  return step != nullptr && as<PartitionCmd>(step->def)->concurrent ? as<PartitionCmd>(step->def) : nullptr;
}

bool commits_on_its_way(Node* command) {
  return (IsA(command, IndexStmt) && as<IndexStmt>(command)->concurrent) ||
         (IsA(command, DropStmt) && as<DropStmt>(command)->concurrent) || concurrent_detach_in(command) != nullptr;
}

}  // namespace

Recording::Recording(Node* command, const char* text, std::string_view own_text) {
  if (is_unreplicable(command)) {
    warn_of_unreplicable(command);
    return;
  }
  if (IsA(command, ReindexStmt)) {
    add_repaired_index(*as<ReindexStmt>(command));
    return;
  }
  for (const Subject& subject : subjects_of(command, text)) {
    if (subject.is_local) continue;
    // A transaction with an ID is waited for by whoever takes an SCN after adding a rule that this does not see.
    if (!commits_on_its_way(command)) pg::call([] { GetTopTransactionId(); });
    const bool travels = is_ddl_captured(subject);
    note_identity(command, subject);
    core::TableName new_name = prepare_rename(command, subject, travels, effects_);
    if (travels) {
      add_part(command, own_text, subject, std::move(new_name));
    } else {
      warn_of_descendants(command, subject);
    }
  }
  sends_script_ = !parts_.empty() && (IsA(command, CreateExtensionStmt) || IsA(command, AlterExtensionStmt));
  if (parts_.empty()) {
    // Partitions go with their parent even without CASCADE.
    if (IsA(command, DropStmt)) effects_.watch_drops();
  } else if (NewValues::may_come_from(command)) {
    new_values_.emplace(as<AlterTableStmt>(command), text);
  } else if (const PartitionCmd* detach = concurrent_detach_in(command)) {
    detached_ = pg::call([&] { return RangeVarGetRelid(detach->name, NoLock, true); });
    with_catalog_rights([&] {
      old_constraints_ =
          pg::query_value<std::string>("SELECT ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = $1)", detached_);
    });
  } else if (!commits_on_its_way(command)) {
    log_parts();
  }
}

void Recording::add_part(Node* command, std::string_view own_text, const Subject& subject, core::TableName new_name) {
  warn_of_local_input(command, subject);
  core::DdlRecord record = record_of_session();
  record.command_type = command_type_of(command);
  record.object_type = object_type_of(record.command_type, subject);
  record.object = subject.object;
  record.text = text_for(command, own_text, subject);
  record.new_name = std::move(new_name);
  record.is_part_of_drop = IsA(command, DropStmt) && list_length(as<DropStmt>(command)->objects) > 1;
  parts_.push_back({subject, std::move(record)});
}

// An index whose concurrent build failed has not travelled, and this is what completes it.
void Recording::add_repaired_index(const ReindexStmt& statement) {
  if (statement.kind != REINDEX_OBJECT_INDEX) return;
  const Oid index = pg::call([&] { return RangeVarGetRelid(statement.relation, NoLock, true); });
  if (pg::call([&] { return get_rel_relkind(index) != RELKIND_INDEX || get_index_isvalid(index); })) return;
  const Subject subject = *subject_of_relation(index);
  if (!is_ddl_captured(subject)) return;
  core::DdlRecord record = record_of_session();
  record.command_type = "CREATE INDEX";
  record.object_type = "INDEX";
  record.object = subject.object;
  record.text = pg::bytes_of(pg::call([&] { return DirectFunctionCall1(pg_get_indexdef, ObjectIdGetDatum(index)); }));
  parts_.push_back({subject, std::move(record)});
}

void Recording::note_identity(Node* command, const Subject& subject) {
  const bool sets_identity = step_of(command, AT_ReplicaIdentity) != nullptr;
  if (sets_identity) note_chosen_identity(subject.table);
  // Another database's choice must not take away what this one's captures need.
  if ((sets_identity && ReplayScope::is_open()) || step_of(command, AT_SetLogged) != nullptr ||
      step_of(command, AT_SetUnLogged) != nullptr) {
    effects_.add_moved_table(subject.table);
  }
}

void Recording::log_parts() {
  for (const auto& [subject, record] : std::exchange(parts_, {})) log_statement(subject, record);
}

// The destination detaches at once, which does not leave the partition's bound behind as a constraint.
void Recording::log_added_constraints() {
  std::vector<std::tuple<std::string>> statements;
  with_catalog_rights([&] {
    statements = pg::query<std::string>(
        R"(SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
           FROM pg_constraint WHERE conrelid = $1 AND contype = 'c' AND oid <> ALL ($2::oid[]))",
        detached_, old_constraints_);
  });
  for (const auto& [text] : statements) {
    const Subject subject = *subject_of_relation(detached_);
    core::DdlRecord record = record_of_session();
    record.command_type = "ALTER TABLE";
    record.object_type = "TABLE";
    record.object = subject.object;
    record.text = text;
    log_statement(subject, record);
  }
}

void Recording::finish() {
  // The statement may have dropped the extension.
  if (!OidIsValid(pg::call([] { return get_extension_oid("pg_streams", true); }))) return;
  if (new_values_) {
    parts_.front().record.backfills = new_values_->backfills();
    parts_.front().record.replaced_rows = new_values_->replaced_rows();
  }
  log_parts();
  if (OidIsValid(detached_)) log_added_constraints();
  warn_of_dropped(effects_.dropped());
  effects_.settle();
  if (new_values_ && !ReplayScope::is_open()) new_values_->send_rows();
}

}  // namespace streams::ddl
