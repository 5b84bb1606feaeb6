#include "pg/server.h"

#include "apply/table/target.h"

#include "apply/conflict/conflict_log.h"
#include "apply/mapping/oracle_numbers.h"
#include "pg/client_encoding.h"
#include "pg/identity.h"
#include "pg/names.h"
#include "apply/table/row_failures.h"
#include "apply/queries.h"
#include "pg/catalog_access.h"

namespace streams::apply {
namespace {

using format::Command;

constexpr std::string_view kSerializationFailure = "40001";

[[noreturn]] void refuse_unlogged(Oid table) {
  throw Failure(sqlstate::kNotReady, cat("table ", pg::name_of_table(table), " is unlogged, so a crash would empty it"),
                "Run ALTER TABLE ... SET LOGGED, and retry the transaction.");
}

AclMode right_for(Command command) {
  return command == Command::Insert ? ACL_INSERT : command == Command::Update ? ACL_UPDATE : ACL_DELETE;
}

// Equal stamps of two databases would leave a conflict undecided.
void check_writer_number(std::string_view source) {
  static std::set<std::string, std::less<>> checked;
  if (checked.contains(source)) return;
  if (pg::with_catalog_rights([&] { return queries::shares_writer_number(source); })) {
    throw Failure(sqlstate::kNotReady, cat("the stamps of ", source, " cannot be told from this database's"),
                  "They are derived from the global names. Give one of the two another, and set the streams up again.");
  }
  checked.emplace(source);
}

// The table may be published onwards by the server's own replication.
void check_identity(Leaf& leaf, Command command) {
  if ((leaf.identity_checked_for & right_for(command)) != 0) return;
  pg::call(
      [&] { CheckCmdReplicaIdentity(leaf.table->relation(), command == Command::Update ? CMD_UPDATE : CMD_DELETE); });
  leaf.identity_checked_for |= right_for(command);
}

}  // namespace

void check_table_right(Relation table, Oid user, AclMode right, std::string_view command) {
  const Oid id = RelationGetRelid(table);
  const bool is_granted = pg::call([&] { return pg_class_aclcheck(id, user, right) == ACLCHECK_OK; });
  if (is_granted && pg::call([&] { return check_enable_rls(id, user, true) != RLS_ENABLED; })) return;
  const std::string role = pg::call([&] { return GetUserNameFromId(user, false); });
  throw Failure(sqlstate::kInsufficientPrivilege,
                is_granted ? cat("role ", role, " is subject to the row security of table ", pg::name_of_table(id))
                           : cat("role ", role, " lacks the ", command, " privilege on table ", pg::name_of_table(id)),
                is_granted ? "Give the role BYPASSRLS, and try again." : "Grant it, and try again.",
                kInsufficientPrivileges);
}

// The body runs inside pg::call.
template <typename Body>
void Target::run_value_code(Body&& body) const {
  pg::run_as(table_.owner(), [&] {
    if (plan_.values_need_settings) table_code::use_code_settings(table_code::code_owner_of(table_.relation()));
    pg::call(body);
  });
}

Target::Target(OpenTables& tables, const format::Table& source, std::span<const format::TableName> names,
               const WritePolicy& policy)
    : tables_(tables),
      policy_(policy),
      enforces_unvalidated_(!policy.is_for_copy && !source.has_unvalidated),
      plan_(TablePlans::open(source, names, opened_)),
      table_(tables.adopt(opened_, plan_.written_attributes)),
      router_(tables, table_),
      partition_(source, table_.relation(), table_.estate()->es_query_cxt),
      defaults_(plan_.columns.size()),
      key_(allocate_row(plan_.columns.size())),
      row_(allocate_row(plan_.columns.size())) {
  if (row_ties() != plan_.row_ties) unsorted_.emplace(plan_).allows_sorting = false;
  const pg::MemoryScope lasting(table_.estate()->es_query_cxt);
  for (std::size_t i = 0; i < defaults_.size(); ++i) {
    if (plan_.columns[i].default_value == nullptr) continue;
    has_defaults_ = true;
    run_value_code([&] { defaults_[i] = ExecInitExpr(plan_.columns[i].default_value, nullptr); });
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
  const AclMode right = right_for(command);
  if ((checked_rights_ & right) != 0) return;
  check_table_right(table_.relation(), policy_.user, right, format::command_name(command));
  // An update that merges into an insert never comes to a leaf.
  if (plan_.allows_merging && command != Command::Insert) check_identity(router_.route(key_), command);
  checked_rights_ |= right;
}

void Target::apply(const format::Change& change, const format::Transaction& transaction, Pace pace,
                   std::uint64_t position) {
  check_rights(change.command);
  if (row_ties() == RowTies::UniqueValues) turn_ = {position, plan_.key.hash(change).value_or(Turn{}.row)};
  if (plan_.reads_rows) {
    tables_.flush();
    refresh_snapshot();
  }
  const pg::ClientEncodingScope encoding(plan_.encoding);
  if (goes_by_stamps_ && apply_by_stamp(change, transaction)) return;
  if (change.command == Command::Insert) {
    insert(change, pace);
  } else {
    update_or_delete(change, transaction, pace);
  }
}

void Target::prefetch(const format::Change& change, RowPage page) {
  if (!router_.is_decided_by(plan_) || (page == RowPage::Table && change.command == Command::Insert)) return;
  const pg::ClientEncodingScope encoding(plan_.encoding);
  read_key_for_routing(change);
  Leaf& leaf = router_.route(key_);
  read_key_for(leaf, change);
  leaf.finder.value().prefetch(leaf.key, page);
}

void Target::close() {
  for (auto& entry : stamped_leaves_) entry.second.close();
  router_.close();
}

// A row that moves to another partition arrives as a delete and an insert, so either row of a change gives its leaf.
bool Target::apply_by_stamp(const format::Change& change, const format::Transaction& transaction) {
  for (int i = 0; router_.is_partitioned() && i < std::ssize(plan_.columns); ++i) {
    if (plan_.columns[i].source >= 0 && change.key_value(plan_.columns[i].source).is_known()) read_key(change, i);
  }
  Leaf& leaf = router_.route(key_);
  auto stamped = stamped_leaves_.find(&leaf);
  if (stamped == stamped_leaves_.end()) {
    if (!policy_.is_in_group && !policy_.source_database.empty()) check_writer_number(policy_.source_database);
    const auto prepare = [this, &leaf](const format::Change& taken) {
      check_rights(taken.command);
      prepare_to_write(leaf);
      if (taken.command != Command::Delete) read_new_values(taken);
    };
    stamped = stamped_leaves_
                  .try_emplace(&leaf, leaf, plan_, policy_, *change.table,
                               StampedLeaf::Rows{table_.relation(), row_, prepare})
                  .first;
  }
  return stamped->second.apply(change, transaction);
}

// An update writes only the columns that it changed, so that it keeps what was changed here in the others.
void Target::read_new_values(const format::Change& change) {
  const bool is_insert = change.command == Command::Insert;
  // As in the server, a domain does not check a value that the update leaves as it is.
  List* to_check = NIL;
  const auto read = [&] {
    for (int i = 0; i < std::ssize(plan_.columns); ++i) {
      TablePlan::Column& column = plan_.columns[i];
      if (column.is_written && sets_column(change, column.source)) {
        const NullableDatum before{row_.values[i], row_.nulls[i]};
        row_.values[i] = column.reader.read_unchecked(change.new_row[column.source], &row_.nulls[i]);
        if (column.reader.may_round()) column.reader.refuse_if_rounded(change.new_row[column.source], row_.values[i]);
        if (column.reader.has_checks() &&
            (is_insert || !column.reader.is_same(before, {row_.values[i], row_.nulls[i]}))) {
          to_check = lappend_int(to_check, i);
        }
      } else if (is_insert && column.is_written) {
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("damaged batch: an insert lacks a value"));
      } else if (is_insert) {
        row_.nulls[i] = true;
      }
    }
  };
  pg::run_as_if(plan_.values_run_code, table_.owner(), [&] { pg::call(read); });
  if (to_check != NIL) run_value_code([&] { check_domains(to_check); });
  if (is_insert && has_defaults_) run_value_code([&] { evaluate_defaults(); });
}

void Target::check_domains(const List* attributes) {
  for (int place = 0; place < list_length(attributes); ++place) {
    const int i = list_nth_int(attributes, place);
    plan_.columns[i].reader.check(row_.values[i], row_.nulls[i]);
  }
}

void Target::evaluate_defaults() {
  for (std::size_t i = 0; i < defaults_.size(); ++i) {
    if (defaults_[i] == nullptr) continue;
    row_.values[i] = ExecEvalExpr(defaults_[i], GetPerTupleExprContext(table_.estate()), &row_.nulls[i]);
  }
}

std::vector<int> Target::key_attributes_in(const Leaf& leaf) const {
  std::vector<int> attributes;
  for (int i = 0; i < std::ssize(leaf.target_attributes); ++i) {
    if (leaf.target_attributes[i] >= 0 && plan_.columns[leaf.target_attributes[i]].is_key) attributes.push_back(i);
  }
  return attributes;
}

void Target::time_entries(Leaf& leaf) {
  if (!leaf.entry_timings) {
    OpenTable& table = *leaf.table;
    const bool is_free = is_optimistic_ && !may_observe();
    if (is_free && is_partitioned()) TablePlans::check_partition(plan_, table_.relation(), table.relation());
    const bool may_wait = is_free && row_ties() != RowTies::Any && table.info()->ri_NumIndices > 1;
    leaf.entry_timings = may_wait ? entry_timings_for(*table.info(), key_attributes_in(leaf)) : EntryTimings();
  }
  leaf.table->time_entries(*leaf.entry_timings, turn_);
}

// Code that may read other rows must find the buffered ones there.
void Target::prepare_to_write(Leaf& leaf) {
  if (policy_.is_from_stream && leaf.table->relation()->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED) {
    refuse_unlogged(RelationGetRelid(leaf.table->relation()));
  }
  time_entries(leaf);
  if (policy_.is_for_copy) leaf.table->spare_cache();
  leaf.table->enforce_unvalidated(enforces_unvalidated_);
  if (leaf.table->may_observe()) tables_.flush();
  if (policy_.keeps_order) tables_.turn_to(*leaf.table);
}

void Target::insert(const format::Change& change, Pace pace) {
  read_new_values(change);
  Leaf& leaf = router_.route(row_);
  prepare_to_write(leaf);
  const bool is_large = std::ranges::any_of(change.new_row, &format::Value::has_headroom);
  if (pace == Pace::Fast && leaf.table->can_buffer() && !plan_.reads_rows && !is_large) {
    leaf.store(row_, leaf.table->next_buffered_row());
    leaf.table->keep_buffered_row();
    return;
  }
  TupleTableSlot* slot = leaf.table->new_row();
  leaf.store(row_, slot);
  leaf.table->insert(slot);
}

void Target::read_key(const format::Change& change, int attribute) {
  TablePlan::Column& column = plan_.columns[attribute];
  const format::Value& value = change.key_value(column.source);
  if (!value.is_known()) throw missing_key();
  pg::run_as_if(column.reader.may_run_checks(), table_.owner(), [&] {
    key_.values[attribute] = pg::call([&] { return column.reader.read_unchecked(value, &key_.nulls[attribute]); });
  });
}

void Target::prepare_to_search(Leaf& leaf, const format::Change& change) {
  const std::vector<int> key_attributes = key_attributes_in(leaf);
  if (key_attributes.empty() && !change.table->logs_whole_rows) throw missing_key();
  RowFinder& finder = leaf.finder.emplace(*leaf.table, key_attributes);
  if (!finder.is_unique() || !router_.is_decided_by(plan_)) {
    finder.require(partition_.condition_for(leaf.table->relation()));
  }
  leaf.key = allocate_row(leaf.target_attributes.size());
  for (int i = 0; i < std::ssize(leaf.target_attributes); ++i) {
    const int attribute = leaf.target_attributes[i];
    if (attribute < 0 || std::ranges::count(finder.needed_attributes(), i) > 0) continue;
    if (plan_.columns[attribute].is_written) leaf.compared.push_back(attribute);
  }
}

void Target::read_key_for_routing(const format::Change& change) {
  for (int i = 0; router_.is_partitioned() && i < std::ssize(plan_.columns); ++i) {
    if (plan_.columns[i].is_key) read_key(change, i);
  }
}

void Target::read_key_for(Leaf& leaf, const format::Change& change) {
  if (!leaf.finder) prepare_to_search(leaf, change);
  for (const int attribute : leaf.finder->needed_attributes()) {
    const int target_attribute = leaf.target_attributes[attribute];
    if (!router_.is_partitioned()) read_key(change, target_attribute);
    leaf.key.values[attribute] = key_.values[target_attribute];
    leaf.key.nulls[attribute] = key_.nulls[target_attribute];
  }
}

bool Target::find_in(Leaf& leaf, const format::Change& change, bool is_lenient) {
  read_key_for(leaf, change);
  time_entries(leaf);
  leaf.table->flush();
  const bool counts_rows = refuses_duplicates() && !leaf.finder->is_unique();
  if (counts_rows) refresh_snapshot();
  if (!leaf.finder->find(leaf.key, is_lenient)) return false;
  if (counts_rows && leaf.finder->has_second(leaf.key, is_lenient)) refuse_duplicates(change);
  return true;
}

Leaf* Target::find(const format::Change& change, bool is_lenient) {
  read_key_for_routing(change);
  if (const bool is_decided = router_.is_decided_by(plan_); is_decided || OidIsValid(partition_.equal_leaf())) {
    Leaf& leaf = is_decided ? router_.route(key_) : router_.leaf_of(partition_.equal_leaf());
    return find_in(leaf, change, is_lenient) ? &leaf : nullptr;
  }
  if (refuses_duplicates()) refresh_snapshot();
  Leaf* found = nullptr;
  for (Leaf* leaf : router_.all_leaves()) {
    if (!find_in(*leaf, change, is_lenient)) continue;
    if (!refuses_duplicates()) return leaf;
    if (std::exchange(found, leaf) != nullptr) refuse_duplicates(change);
  }
  return found;
}

void Target::check_old_values_are_logged(const format::Change& change) const {
  const bool is_update = change.command == Command::Update;
  if (!names_its_row(change)) throw missing_key();
  const auto refuse = [&](std::string_view needed) {
    throw missing_old_values(cat(pg::name_of_table(plan_.table_id)), needed);
  };
  if (!plan_.unlogged_key_column.empty()) refuse(cat("value of key column ", plan_.unlogged_key_column));
  if (is_update && !change.table->logs_whole_rows && !plan_.settings.conflict_lists.empty() && policy_.is_from_stream &&
      !policy_.compares_key_only) {
    refuse("values that its update conflict handler needs");
  }
}

// The snapshot is refreshed only when it proves too old, so that most changes share a command and cost no memory.
void Target::update_or_delete(const format::Change& change, const format::Transaction& transaction, Pace pace) {
  check_old_values_are_logged(change);
  for (int misses = 0, races = 0;; refresh_snapshot()) {
    Leaf* leaf = find(change, misses == 2);
    if (leaf == nullptr) {
      if (++misses < 3) continue;
      throw missing_row(place_of(change));
    }
    Conflict conflict(plan_, table_.relation(), change, row_);
    bool is_done = leaf->table->make_sure_of_found_row();
    if (is_done) {
      leaf->load_found_row(row_);
      check_old_values(change, *leaf, conflict, pace);
      is_done = change_found_row(change, *leaf, conflict);
    }
    ExecClearTuple(leaf->table->found_row());
    if (is_done) {
      for (const Resolution& resolution : conflict.resolutions()) {
        log_resolution(policy_, transaction, plan_.table_id, key_of(change), resolution);
      }
      return;
    }
    // Such a transaction would never see the row's newer version.
    if (IsolationUsesXactSnapshot() && ++races > 1) {
      throw Failure(kSerializationFailure, cat("another transaction has changed the row with ", place_of(change)));
    }
    pg::check_interrupts();
    misses = 0;
  }
}

void Target::check_old_values(const format::Change& change, const Leaf& leaf, Conflict& conflict, Pace pace) {
  if (change.old_row.empty() || policy_.compares_key_only) return;
  const bool may_resolve = change.command == Command::Update && pace == Pace::RowByRow && policy_.resolves_conflicts;
  std::optional<std::string> obstacle;
  pg::run_as(table_.owner(), [&] {
    if (conflict.detect(leaf.compared)) obstacle = may_resolve ? conflict.resolve() : "";
  });
  if (!obstacle) return;
  Failure failure = old_values_differ(place_of(change), conflict.differing_columns(), true);
  failure.detail = *obstacle;
  throw Failure(failure);
}

bool Target::change_found_row(const format::Change& change, Leaf& leaf, const Conflict& conflict) {
  prepare_to_write(leaf);
  check_identity(leaf, change.command);
  if (change.command == Command::Delete) return leaf.table->remove();

  read_new_values(change);
  conflict.store_decisions(row_);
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

ShownRow Target::key_of(const format::Change& change) {
  ShownRow key;
  for (int i = 0; i < std::ssize(plan_.columns); ++i) {
    if (!plan_.columns[i].is_key || !change.key_value(plan_.columns[i].source).is_known()) continue;
    read_key(change, i);
    key.add(*TupleDescAttr(RelationGetDescr(table_.relation()), i), {key_.values[i], key_.nulls[i]});
  }
  return key;
}

std::string Target::place_of(const format::Change& change) {
  return cat("key ", key_of(change).as_key(), " in table ", pg::name_of_table(plan_.table_id));
}

void Target::refuse_duplicates(const format::Change& change) {
  throw several_rows(place_of(change), partition_.is_unknown());
}

}  // namespace streams::apply
