#include "pg/server.h"

#include "apply/target.h"

#include "pg/datum.h"
#include "pg/identity.h"
#include "pg/names.h"

namespace streams::apply {
namespace {

using core::Command;

constexpr int kInsufficientPrivileges = 1031;
constexpr int kMissingKey = 26688;
constexpr int kMissingRow = 26787;

[[noreturn]] void refuse_missing_key() {
  throw Failure(sqlstate::kNotReady, "the change was logged with no key that could find its row",
                "Give the source table a primary key or REPLICA IDENTITY FULL. Then copy it again and set its "
                "instantiation SCN, since this change cannot be applied.",
                kMissingKey);
}

}  // namespace

void check_table_right(Relation table, Oid user, AclMode right, std::string_view command) {
  const Oid id = RelationGetRelid(table);
  const bool is_granted = pg::call([&] { return pg_class_aclcheck(id, user, right) == ACLCHECK_OK; });
  if (is_granted && pg::call([&] { return check_enable_rls(id, user, true) != RLS_ENABLED; })) return;
  const std::string role = pg::call([&] { return GetUserNameFromId(user, false); });
  throw Failure(sqlstate::kInsufficientPrivilege,
                is_granted
                    ? cat("apply user ", role, " is subject to the row security of table ", pg::name_of_table(id))
                    : cat("apply user ", role, " lacks the ", command, " privilege on table ", pg::name_of_table(id)),
                is_granted ? "Give the role BYPASSRLS, and retry the transaction." : "Grant it, and start the apply.",
                kInsufficientPrivileges);
}

Target::Target(OpenTables& tables, const core::Table& source, std::span<const core::TableName> names, Oid user)
    : tables_(tables),
      user_(user),
      plan_(TablePlans::open(source, names, opened_)),
      table_(tables.adopt(opened_, plan_.written_attributes)),
      router_(tables, table_),
      defaults_(plan_.columns.size()),
      key_(allocate_row(plan_.columns.size())),
      row_(allocate_row(plan_.columns.size())) {
  const pg::MemoryScope lasting(table_.estate()->es_query_cxt);
  for (std::size_t i = 0; i < defaults_.size(); ++i) {
    if (plan_.columns[i].default_value == nullptr) continue;
    pg::run_as(table_.owner(),
               [&] { defaults_[i] = pg::call([&] { return ExecInitExpr(plan_.columns[i].default_value, nullptr); }); });
  }
}

RowValues Target::allocate_row(std::size_t attributes) const {
  auto* values = static_cast<Datum*>(pg::call(
      [&] { return MemoryContextAllocZero(table_.estate()->es_query_cxt, attributes * (sizeof(Datum) + 1)); }));
  const RowValues row{values, reinterpret_cast<bool*>(values + attributes)};
  std::fill_n(row.nulls, attributes, true);
  return row;
}

void Target::check_rights(Command command) {
  const AclMode right = command == Command::Insert ? ACL_INSERT : command == Command::Update ? ACL_UPDATE : ACL_DELETE;
  if ((checked_rights_ & right) != 0) return;
  check_table_right(table_.relation(), user_, right, core::command_name(command));
  checked_rights_ |= right;
}

void Target::apply(const core::Change& change, Pace pace) {
  check_rights(change.command);
  // Receive functions convert text from the client's encoding.
  if (pg_get_client_encoding() != plan_.encoding) {
    pg::call([&] { PrepareClientEncoding(plan_.encoding); });
    SetClientEncoding(plan_.encoding);
  }
  if (change.command == Command::Insert) {
    insert(change, pace);
  } else {
    update_or_delete(change);
  }
}

void Target::read_new_values(const core::Change& change) {
  const bool is_insert = change.command == Command::Insert;
  const pg::RoleScope role(table_.owner());
  pg::call([&] {
    for (std::size_t i = 0; i < plan_.columns.size(); ++i) {
      TablePlan::Column& column = plan_.columns[i];
      if (column.is_written && change.new_row[column.source].is_known()) {
        row_.values[i] = column.reader.read(change.new_row[column.source], &row_.nulls[i]);
      } else if (is_insert && column.is_written) {
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("damaged batch: an insert lacks a value"));
      } else if (is_insert && defaults_[i] != nullptr) {
        row_.values[i] = ExecEvalExpr(defaults_[i], GetPerTupleExprContext(table_.estate()), &row_.nulls[i]);
      } else if (is_insert) {
        row_.nulls[i] = true;
      }
    }
  });
  role.leave();
}

// Code that may read other rows must find the buffered ones there.
void Target::prepare_to_write(Leaf& leaf) {
  if (leaf.table->has_triggers()) tables_.flush();
}

void Target::insert(const core::Change& change, Pace pace) {
  if (plan_.has_volatile_default) tables_.flush();
  read_new_values(change);
  Leaf& leaf = router_.route(row_);
  const bool is_large = std::ranges::any_of(change.new_row, &core::Value::has_headroom);
  if (pace == Pace::Fast && leaf.table->can_buffer() && !plan_.has_volatile_default && !is_large) {
    leaf.store(row_, leaf.table->next_buffered_row());
    leaf.table->keep_buffered_row();
    return;
  }
  prepare_to_write(leaf);
  TupleTableSlot* slot = leaf.table->new_row();
  leaf.store(row_, slot);
  leaf.table->insert(slot);
}

void Target::read_key(const core::Change& change, int attribute) {
  TablePlan::Column& column = plan_.columns[attribute];
  const core::Value& value = change.key_value(column.source);
  if (!value.is_known()) refuse_missing_key();
  const pg::RoleScope role(table_.owner());
  key_.values[attribute] = pg::call([&] { return column.reader.read(value, &key_.nulls[attribute]); });
  role.leave();
}

bool Target::find_in(Leaf& leaf, const core::Change& change, bool is_lenient) {
  if (!leaf.finder) {
    std::vector<int> key_attributes;
    for (int i = 0; i < std::ssize(leaf.target_attributes); ++i) {
      if (leaf.target_attributes[i] >= 0 && plan_.columns[leaf.target_attributes[i]].is_key)
        key_attributes.push_back(i);
    }
    if (key_attributes.empty() && !change.table->logs_whole_rows) refuse_missing_key();
    leaf.finder.emplace(*leaf.table, std::move(key_attributes));
    leaf.key = allocate_row(leaf.target_attributes.size());
  }
  for (const int attribute : leaf.finder->needed_attributes()) {
    const int target_attribute = leaf.target_attributes[attribute];
    if (!router_.is_partitioned()) read_key(change, target_attribute);
    leaf.key.values[attribute] = key_.values[target_attribute];
    leaf.key.nulls[attribute] = key_.nulls[target_attribute];
  }
  leaf.table->flush();
  return leaf.finder->find(leaf.key, is_lenient);
}

Leaf* Target::find(const core::Change& change, bool is_lenient) {
  for (int i = 0; router_.is_partitioned() && i < std::ssize(plan_.columns); ++i) {
    if (plan_.columns[i].is_key) read_key(change, i);
  }
  if (router_.is_decided_by(plan_)) {
    Leaf& leaf = router_.route(key_);
    return find_in(leaf, change, is_lenient) ? &leaf : nullptr;
  }
  for (Leaf* leaf : router_.all_leaves()) {
    if (find_in(*leaf, change, is_lenient)) return leaf;
  }
  return nullptr;
}

// The snapshot is refreshed only when it proves too old, so that most changes share a command and cost no memory.
void Target::update_or_delete(const core::Change& change) {
  const bool has_old_row = !change.old_row.empty() || change.table->columns.empty();
  if (!has_old_row && (change.command == Command::Delete || change.table->logs_whole_rows)) refuse_missing_key();
  for (int misses = 0;; refresh_snapshot()) {
    Leaf* leaf = find(change, misses == 2);
    if (leaf == nullptr) {
      if (++misses == 3) refuse_missing_row(change);
      continue;
    }
    const bool is_done = leaf->table->make_sure_of_found_row() && change_found_row(change, *leaf);
    ExecClearTuple(leaf->table->found_row());
    if (is_done) return;
    pg::check_interrupts();
    misses = 0;
  }
}

bool Target::change_found_row(const core::Change& change, Leaf& leaf) {
  prepare_to_write(leaf);
  if (!std::exchange(leaf.is_identity_checked, true)) {
    // The table may be published onwards by the server's own replication.
    pg::call([&] {
      CheckCmdReplicaIdentity(leaf.table->relation(), change.command == Command::Update ? CMD_UPDATE : CMD_DELETE);
    });
  }
  if (change.command == Command::Delete) return leaf.table->remove();

  leaf.load_found_row(row_);
  read_new_values(change);
  Leaf& home = router_.route(row_);
  TupleTableSlot* slot = home.table->new_row();
  home.store(row_, slot);
  if (&home == &leaf) return leaf.table->update(slot);
  pg::call([&] { ExecMaterializeSlot(slot); });
  if (!leaf.table->remove()) return false;
  prepare_to_write(home);
  home.table->insert(slot);
  return true;
}

void Target::refuse_missing_row(const core::Change& change) {
  constexpr int kShownBytes = 64;
  std::string names;
  std::string values;
  for (int i = 0; i < std::ssize(plan_.columns); ++i) {
    if (!plan_.columns[i].is_key) continue;
    const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(table_.relation()), i);
    read_key(change, i);
    std::string text = "NULL";
    if (!key_.nulls[i]) text = pg::text_of(key_.values[i], attribute.atttypid);
    if (text.size() > kShownBytes) text = text.substr(0, pg_mbcliplen(text.data(), kShownBytes, kShownBytes)) + "...";
    names += cat(names.empty() ? "" : ", ", NameStr(attribute.attname));
    values += cat(values.empty() ? "" : ", ", text);
  }
  throw Failure(sqlstate::kNoDataFound,
                cat("no row with key (", names, ")=(", values, ") exists in table ", pg::name_of_table(plan_.table_id)),
                "Insert the row as the source had it before this change, and retry the transaction.", kMissingRow);
}

}  // namespace streams::apply
