#include "pg/server.h"

#include "ddl/recording.h"

#include "ddl/adaptation.h"
#include "ddl/queries.h"
#include "ddl/execution.h"
#include "ddl/journal.h"
#include "ddl/open_writers.h"
#include "ddl/renames.h"
#include "ddl/replay_scope.h"
#include "ddl/settings.h"
#include "ddl/warnings.h"
#include "ddl/wording.h"
#include "tag/session_tag.h"
#include "ddl/named_roles.h"
#include "ddl/optional_objects.h"

namespace streams::ddl {
namespace {

using pg::as;

bool commits_on_its_way(Node* command) {
  return (IsA(command, IndexStmt) && as<IndexStmt>(command)->concurrent) ||
         (IsA(command, DropStmt) && as<DropStmt>(command)->concurrent) || concurrent_detach_in(command) != nullptr;
}

// Those that are not local, each with whether a rule chooses it.
std::vector<std::pair<Subject, bool>> judge_subjects(Node* command, const char* text) {
  std::vector<std::pair<Subject, bool>> judged;
  for (const Subject& subject : subjects_of(command, text)) {
    if (subject.is_local || (is_invalid_index(subject) && !IsA(command, DropStmt))) continue;
    // A transaction with an ID is waited for by whoever takes an SCN after adding a rule that this does not see.
    if (!commits_on_its_way(command)) pg::call([] { GetTopTransactionId(); });
    judged.emplace_back(subject, queries::is_ddl_captured(subject));
  }
  return judged;
}

std::vector<std::pair<Subject, bool>> settled_subjects(Node* command, const char* text) {
  const std::uint64_t invalidations = SharedInvalidMessageCounter;
  std::vector<std::pair<Subject, bool>> judged = judge_subjects(command, text);
  std::vector<Subject> travelling;
  for (const auto& [subject, travels] : judged) {
    if (travels) travelling.push_back(subject);
  }
  if (travelling.empty() || commits_on_its_way(command)) return judged;
  order_with_open_writers(command, travelling);
  return invalidations == SharedInvalidMessageCounter ? judged : judge_subjects(command, text);
}

std::string access_of(Node* command) {
  std::vector<Oid> named;
  for (const RoleSpec* role : pg::items<RoleSpec>(pg::call([&] { return roles_named_in(command); }))) {
    if (role->roletype != ROLESPEC_PUBLIC) named.push_back(pg::call([&] { return get_rolespec_oid(role, true); }));
  }
  return queries::statement_access(GetUserId(), named);
}

std::optional<std::string> bound_of(const RangeVar* partition) {
  return queries::partition_bound(pg::call([&] { return RangeVarGetRelid(partition, NoLock, true); }));
}

}  // namespace

Recording::Recording(Node* command, const char* text, std::string_view own_text)
    : kind_(nodeTag(command)),
      commits_on_its_way_(commits_on_its_way(command)),
      is_tagged_(tag::is_set()),
      triggers_(std::bind_front(&Recording::around_trigger, this)) {
  if (is_unreplicable(command)) {
    warn_of_unreplicable(command);
    return;
  }
  // With EXECUTE, the executor starts before it is told that it will write.
  if (IsA(command, CreateTableAsStmt)) tag::before_write();
  const bool travels = can_travel(command) && add_parts(command, text, own_text);
  implied_.emplace(command, travels);
  sends_script_ = travels && (IsA(command, CreateExtensionStmt) || IsA(command, AlterExtensionStmt));
  // Partitions go with their parent even without CASCADE.
  if (!travels && IsA(command, DropStmt)) effects_.watch_drops();
  if (travels && ChosenNames::may_come_from(command)) {
    await_outcome(command, text);
  } else if (travels && may_make_optional_object(command)) {
    created_.emplace();
  } else if (travels && IsA(command, GrantStmt)) {
    grant_warnings_.emplace();
  } else if (!commits_on_its_way_) {
    log_parts();
  }
}

bool Recording::add_parts(Node* command, const char* text, std::string_view own_text) {
  bool any_travels = false;
  std::optional<std::string> access;
  for (const auto& [subject, travels] : settled_subjects(command, text)) {
    note_identity(command, subject);
    format::TableName new_name = prepare_rename(command, subject, travels, effects_);
    if (!travels) {
      warn_of_descendants(command, subject);
      if (queries::may_get_earlier_rules()) add_part(command, own_text, subject).precedes_its_rule = true;
      continue;
    }
    any_travels = true;
    warn_of_local_input(command, subject);
    format::DdlRecord& record = add_part(command, own_text, subject);
    if (!access) access = access_of(command);
    record.access = access;
    record.new_name = std::move(new_name);
    record.is_part_of_drop = IsA(command, DropStmt) && list_length(as<DropStmt>(command)->objects) > 1;
  }
  return any_travels;
}

format::DdlRecord& Recording::add_part(Node* command, std::string_view own_text, const Subject& subject) {
  format::DdlRecord record = record_of_session();
  record.command_type = command_type_of(command);
  record.object_type = object_type_of(record.command_type, subject);
  record.object = subject.object;
  record.is_optional = is_about_optional_object(command, subject);
  record.text = text_for(command, own_text, subject, record.is_optional);
  return parts_.emplace_back(Part{subject, std::move(record)}).record;
}

void Recording::note_identity(Node* command, const Subject& subject) {
  const bool sets_identity = step_of(command, AT_ReplicaIdentity) != nullptr;
  if (sets_identity) note_chosen_identity(subject.table);
  // Nobody's choice may take away what the captures need.
  if (sets_identity || step_of(command, AT_SetLogged) != nullptr || step_of(command, AT_SetUnLogged) != nullptr) {
    effects_.add_moved_table(subject.table);
  }
}

void Recording::await_outcome(Node* command, const char* text) {
  makes_one_part_ = IsA(command, IndexStmt) || IsA(command, CreateStatsStmt);
  if (const RangeVar* partition = partition_clause_of(command).table) {
    // It may be looked up under an event trigger's own search_path.
    partition_ = pg::call([&] {
      const Oid schema = IsA(command, CreateStmt) ? RangeVarGetCreationNamespace(partition)
                                                  : get_rel_namespace(RangeVarGetRelid(partition, NoLock, true));
      return makeRangeVar(get_namespace_name(schema), pstrdup(partition->relname), -1);
    });
  }
  if (const format::DdlRecord* replayed = record_being_executed(text); replayed != nullptr && ReplayScope::is_open()) {
    // The rows follow by themselves, and the next database needs for the text what this one got.
    format::DdlRecord& record = parts_.front().record;
    record.backfills = replayed->backfills;
    record.replaced_rows = replayed->replaced_rows;
    record.resent_columns = replayed->resent_columns;
    if (!replayed->is_users_text) record.local_conversions = replayed->local_conversions;
    std::ranges::copy_if(replayed->settings, std::back_inserter(record.settings),
                         [](const auto& setting) { return is_applications_setting(setting.first.c_str()); });
  } else if (NewValues::may_come_from(command)) {
    new_values_.emplace(as<AlterTableStmt>(command), text);
  }
  chosen_names_.emplace(command);
}

void Recording::add_outcome() {
  format::DdlRecord& record = parts_.front().record;
  if (new_values_) new_values_->add_to(record);
  if (partition_ != nullptr) record.partition_bound = bound_of(partition_);
  record.chosen_names = chosen_names_->list();
  // IF NOT EXISTS may have met an object that never travelled.
  if (makes_one_part_ && record.chosen_names.empty()) parts_.clear();
}

void Recording::log_parts() {
  for (const auto& [subject, record] : std::exchange(parts_, {})) log_statement(subject, record);
}

void Recording::around_trigger(const EventTriggerData& event, const std::function<void()>& fire) {
  if (sends_script_ && !is_tagged_) {
    // The rows that an event trigger writes are not the extension script's. No destination would make them again, so
    // they must be captured.
    const tag::Scope untagged("");
    return fire();
  }
  const std::string_view moment = event.event;
  if (parts_.empty() || nodeTag(event.parsetree) != kind_ || moment == "table_rewrite") return fire();
  if (moment == "ddl_command_start") return new_values_ ? new_values_->with_rows_in_place(fire) : fire();
  pg::call([] {
    CommandCounterIncrement();
    PushActiveSnapshot(GetTransactionSnapshot());
  });
  finish();
  pg::call([] { PopActiveSnapshot(); });
  fire();
}

void Recording::finish() {
  if (std::exchange(is_finished_, true)) return;
  // The statement may have dropped the extension.
  if (!OidIsValid(pg::call([] { return get_extension_oid("pg_streams", true); }))) return;
  if (chosen_names_) add_outcome();
  if (created_ && queries::has_foreign_object(created_->catalogs, created_->objects))
    parts_.front().record.is_optional = true;
  for (Part& part : parts_) part.record.has_warned = grant_warnings_ && grant_warnings_->any();
  log_parts();
  if (implied_) implied_->log();
  warn_of_dropped(effects_.dropped());
  // These come first: effects_.finish() may run a statement, whose event triggers may write to the table.
  if (new_values_) new_values_->send_deleted_rows();
  effects_.finish();
  if (new_values_) new_values_->send_other_rows();
}

}  // namespace streams::ddl
