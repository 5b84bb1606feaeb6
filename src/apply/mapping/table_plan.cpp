#include "pg/server.h"

#include "apply/mapping/table_plan.h"

#include "table_code/code_settings.h"
#include "apply/mapping/oracle_numbers.h"
#include "table_code/reading_code.h"
#include "apply/mapping/row_order.h"
#include "table_code/setting_dependence.h"
#include "pg/compat.h"
#include "pg/identity.h"
#include "pg/names.h"
#include "table_code/fire_once.h"

namespace streams::apply {
namespace {

// An index entry has room for ten times this, and a stored value can be several times the size of the one sent.
constexpr std::size_t kAlwaysIndexableBytes = 256;

std::unordered_map<std::uint32_t, std::shared_ptr<TablePlan>> plans;
// The table whose plan is being made. Its settings can change meanwhile, since no lock guards them.
Oid table_being_planned = InvalidOid;

void on_table_change(Datum /*argument*/, Oid table) {
  if (!OidIsValid(table) || table == table_being_planned) table_being_planned = InvalidOid;
  for (const auto& [source, plan] : plans) {
    if (plan && (!OidIsValid(table) || plan->table_id == table)) plan->is_valid = false;
  }
}

void on_code_change(Datum /*argument*/, int /*cache*/, uint32 /*hash*/) {
  table_being_planned = InvalidOid;
  for (const auto& [source, plan] : plans) {
    if (plan && plan->relies_on_code) plan->is_valid = false;
  }
}

void watch_for_changes() {
  static bool is_watching = false;
  if (std::exchange(is_watching, true)) return;
  pg::call([] {
    CacheRegisterRelcacheCallback(on_table_change, 0);
    // A domain gets a check without a word to the tables that use it.
    for (const int cache : {NAMESPACEOID, CONSTROID}) {
      CacheRegisterSyscacheCallback(
          cache, [](Datum argument, int, uint32) { on_table_change(argument, InvalidOid); }, 0);
    }
    for (const int cache : {PROCOID, TYPEOID}) CacheRegisterSyscacheCallback(cache, on_code_change, 0);
  });
}

// The primary key, or else the smallest unique index that allows no NULL, among those made of key columns.
std::vector<int> unique_part_of_key(Relation table, const std::vector<TablePlan::Column>& columns) {
  const auto is_usable = [&](int number) {
    return number > 0 && columns[number - 1].is_key && pg::is_never_null(table, number - 1);
  };
  std::vector<int> best;
  const List* indexes = pg::call([&] { return RelationGetIndexList(table); });
  for (int i = 0; i < list_length(indexes); ++i) {
    Relation index = pg::call([&] { return index_open(list_nth_oid(indexes, i), AccessShareLock); });
    const FormData_pg_index& definition = *index->rd_index;
    std::vector<int> numbers(definition.indkey.values, definition.indkey.values + definition.indnkeyatts);
    const bool is_primary = definition.indisprimary;
    const bool is_unique = definition.indisunique && definition.indimmediate && definition.indisvalid &&
                           heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, nullptr);
    pg::call([&] { index_close(index, AccessShareLock); });
    if (!is_unique || !std::ranges::all_of(numbers, is_usable)) continue;
    if (is_primary) return numbers;
    if (best.empty() || numbers.size() < best.size()) best = numbers;
  }
  return best;
}

// A domain has a say even of a NULL, and may get a default later.
Node* default_or_null(Relation table, const FormData_pg_attribute& column) {
  Node* value = build_column_default(table, column.attnum);
  if (value != nullptr || get_typtype(column.atttypid) != TYPTYPE_DOMAIN) return value;
  return coerce_to_target_type(nullptr, reinterpret_cast<Node*>(makeNullConst(UNKNOWNOID, -1, InvalidOid)), UNKNOWNOID,
                               column.atttypid, column.atttypmod, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
}

}  // namespace

Relation open_first_of(std::span<const core::TableName> names) {
  for (const core::TableName& name : names) {
    Relation table = pg::call([&] {
      return relation_openrv_extended(makeRangeVar(pstrdup(name.schema.c_str()), pstrdup(name.name.c_str()), -1),
                                      RowExclusiveLock, true);
    });
    if (table == nullptr) continue;
    const char kind = table->rd_rel->relkind;
    if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) {
      throw Failure(sqlstate::kWrongObjectType, cat(name, " is not a table"), "Changes can be applied only to tables.");
    }
    if (RelationGetRelid(table) < FirstNormalObjectId || name.schema == "streams_catalog" ||
        RELATION_IS_OTHER_TEMP(table)) {
      throw Failure(sqlstate::kInsufficientPrivilege, cat("changes cannot be applied to ", name));
    }
    return table;
  }
  throw Failure(sqlstate::kUndefinedTable, cat("table ", names.front(), " does not exist"),
                "Create it, or exclude it with a negative rule, and retry the transaction.");
}

bool has_firing_trigger(Relation table, TriggerLevel level) {
  const TriggerDesc* triggers = table->trigdesc;
  if (triggers == nullptr) return false;
  const bool is_replica = SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA;
  const char in_this_role = is_replica ? TRIGGER_FIRES_ON_REPLICA : TRIGGER_FIRES_ON_ORIGIN;
  return std::any_of(triggers->triggers, triggers->triggers + triggers->numtriggers, [&](const Trigger& trigger) {
    return (trigger.tgenabled == TRIGGER_FIRES_ALWAYS || trigger.tgenabled == in_this_role) &&
           (level == TriggerLevel::Row ? TRIGGER_FOR_ROW(trigger.tgtype) : TRIGGER_FOR_TRUNCATE(trigger.tgtype)) != 0 &&

           // The server still tests the WHEN of a TRUNCATE's trigger that is skipped.
           ((level == TriggerLevel::Truncate && trigger.tgqual != nullptr) || !triggers::is_skipped(trigger));
  });
}

TablePlan::TablePlan(const core::Table& source, Relation table)
    : table_id(RelationGetRelid(table)),
      encoding(pg::encoding_of(source)),
      settings(table),
      is_key_whole_row(source.logs_whole_rows),
      columns(RelationGetNumberOfAttributes(table)) {
  if (pg::call([&] { return PrepareClientEncoding(encoding); }) < 0) {
    throw Failure(sqlstate::kFeatureNotSupported,
                  cat("encoding ", source.encoding, " cannot be converted to ", GetDatabaseEncodingName()));
  }
  for (int i = 0; i < std::ssize(source.columns); ++i) map_column(source, i, table);
  choose_key(table);
  const bool has_domain = has_any_domain(table);
  const bool has_code = dependence_of_table(table_id) != Dependence::None;
  values_need_settings = has_domain && has_code;
  // Planning folds constants, which runs the owner's functions.
  pg::run_as(table->rd_rel->relowner, [&] {
    if (values_need_settings) use_code_settings(code_owner_of(table));
    for (int i = 0; i < std::ssize(columns); ++i) plan_default(table, i);
    const pg::MemoryScope lasting(memory_);
    reads_rows |= has_domain_that_reads_rows(table);
  });
  values_run_code = std::ranges::any_of(columns, [](const Column& column) {
    return column.source >= 0 ? column.reader.may_run_checks() : column.default_value != nullptr;
  });
  relies_on_code = values_run_code || has_domain || has_code;
  reads_rows |= has_check_that_reads_rows(table);
  allows_merging = check_merging(source, table) && check_indexes_for_merging(source, table);
  has_independent_rows = are_rows_independent(table, *this);
  numbers_rows = draws_from_sequence(*this);
  has_any_trigger = table->rd_rel->relhastriggers;
}

void TablePlan::map_column(const core::Table& source, int source_index, Relation table) {
  const core::Column& sent = source.columns[source_index];
  const std::string name = pg::local_name(sent.name, encoding);
  const int number = pg::call([&] { return attnameAttNum(table, name.c_str(), false); });
  if (number == InvalidAttrNumber) {
    if (sent.is_generated) return;
    throw Failure(
        sqlstate::kUndefinedColumn, cat("table ", pg::name_of_table(table_id), " has no column \"", name, "\""),
        cat("Add the column, of type ", pg::local_name(sent.type.name, encoding), ", and retry the transaction."),
        kUnknownColumn);
  }
  const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(table), number - 1);
  if (attribute.attgenerated != '\0' && attribute.attgenerated != ATTRIBUTE_GENERATED_STORED) return;
  Column& column = columns[number - 1];
  column.source = source_index;
  column.is_written = attribute.attgenerated == '\0';
  column.is_key = sent.is_key;
  pg::call([&] { column.reader.initialize(sent, encoding, attribute, memory_.context()); });
  const pg::MemoryScope lasting(memory_);
  written_attributes =
      pg::call([&] { return bms_add_member(written_attributes, number - FirstLowInvalidHeapAttributeNumber); });
}

void TablePlan::choose_key(Relation table) {
  std::vector<int> numbers;
  for (const std::string& name : settings.key_columns) {
    const int attribute = attribute_named(table, name);
    if (attribute < 0 || !columns[attribute].is_key) unlogged_key_column = name;
    numbers.push_back(attribute + 1);
  }
  if (!unlogged_key_column.empty()) return;
  if (numbers.empty()) numbers = unique_part_of_key(table, columns);
  for (int i = 0; !numbers.empty() && i < std::ssize(columns); ++i) {
    if (!columns[i].is_key || std::ranges::count(numbers, i + 1) > 0) continue;
    columns[i].is_key = false;
    is_key_whole_row = false;
  }
}

void TablePlan::plan_default(Relation table, int index) {
  const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(table), index);
  if (columns[index].source >= 0 || attribute.attisdropped || attribute.attgenerated != '\0') return;
  const pg::MemoryScope lasting(memory_);
  Node* expression = pg::call([&] { return default_or_null(table, attribute); });
  if (expression == nullptr) return;
  if (dependence_of_expression(expression) != Dependence::None && !std::exchange(values_need_settings, true)) {
    use_code_settings(code_owner_of(table));
  }
  pg::call([&] {
    columns[index].default_value = expression_planner(reinterpret_cast<Expr*>(expression));
    auto* planned = reinterpret_cast<Node*>(columns[index].default_value);
    reads_rows |= contain_volatile_functions_not_nextval(planned) || may_read_rows(planned);
  });
}

bool TablePlan::check_merging(const core::Table& source, Relation table) const {
  const TupleConstr* constraints = RelationGetDescr(table)->constr;
  if (constraints != nullptr && constraints->num_check > 0) return false;
  for (int i = 0; i < std::ssize(columns); ++i) {
    if (TupleDescAttr(RelationGetDescr(table), i)->attgenerated != '\0') return false;
    if (columns[i].source >= 0 && !columns[i].reader.is_lossless()) return false;
  }
  // Each step must meet the checks that these settings ask for.
  if (!settings.key_columns.empty() || !settings.conflict_lists.empty()) return false;
  return !source.logs_whole_rows && !reads_rows && table->rd_rel->relkind == RELKIND_RELATION &&
         !table->rd_rel->relispartition && !has_firing_trigger(table, TriggerLevel::Row);
}

// Changes merge by the source's key, so just that must tell the rows apart here.
bool TablePlan::check_indexes_for_merging(const core::Table& source, Relation table) {
  const std::vector<int> key = unique_part_of_key(table, columns);
  if (key.empty() || std::ssize(key) != std::ranges::count_if(source.columns, &core::Column::is_key)) return false;
  return pg::call([&] {
    const List* indexes = RelationGetIndexList(table);
    bool is_plain = true;
    for (int i = 0; i < list_length(indexes) && is_plain; ++i) {
      Relation index = index_open(list_nth_oid(indexes, i), RowExclusiveLock);
      const FormData_pg_index& definition = *index->rd_index;
      is_plain = !definition.indisexclusion && heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, nullptr);
      for (int place = 0; place < definition.indnatts && is_plain; ++place) {
        const int number = definition.indkey.values[place];
        is_plain = number > 0;
        if (is_plain && definition.indisunique && place < definition.indnkeyatts) {
          is_plain = columns[number - 1].is_key && has_plain_equality(table, index, place);
        } else if (is_plain && TupleDescAttr(RelationGetDescr(table), number - 1)->attlen < 0) {
          longest_hidden_value = std::min(longest_hidden_value, kAlwaysIndexableBytes / definition.indnatts);
        }
      }
      index_close(index, RowExclusiveLock);
    }
    return is_plain;
  });
}

TablePlan& TablePlans::open(const core::Table& source, std::span<const core::TableName> names, Relation& table) {
  watch_for_changes();
  std::shared_ptr<TablePlan> plan = plans[source.id()];
  if (plan && plan->is_valid) {
    // Taking the lock brings the news of any change to the table.
    table = pg::call([&] { return try_table_open(plan->table_id, RowExclusiveLock); });
    if (table != nullptr && plan->is_valid) return *plan;
    if (table != nullptr) pg::call([&] { table_close(table, RowExclusiveLock); });
  }
  table = open_first_of(names);
  table_being_planned = RelationGetRelid(table);
  plan = plans[source.id()] = std::make_shared<TablePlan>(source, table);
  plan->is_valid = std::exchange(table_being_planned, InvalidOid) == plan->table_id;
  return *plan;
}

void TablePlans::forget() { plans.clear(); }

}  // namespace streams::apply
