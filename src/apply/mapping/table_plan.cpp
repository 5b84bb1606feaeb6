#include "pg/server.h"

#include "apply/mapping/table_plan.h"

#include "table_code/code_settings.h"
#include "apply/mapping/oracle_numbers.h"
#include "apply/mapping/partition_traits.h"
#include "table_code/reading_code.h"
#include "table_code/setting_dependence.h"
#include "pg/compat.h"
#include "pg/identity.h"
#include "pg/names.h"
#include "table_code/fire_once.h"
#include "pg/unique_keys.h"
#include "stamps/stamped_table.h"
#include "pg/triggers.h"

namespace streams::apply {
namespace {

std::unordered_map<std::uint32_t, std::shared_ptr<TablePlan>> plans;
// The table whose plan is being made. Its settings can change meanwhile, since no lock guards them.
Oid table_being_planned = InvalidOid;

// Of all tables for InvalidOid.
void end_plans_of(Oid table) {
  if (!OidIsValid(table) || table == table_being_planned) table_being_planned = InvalidOid;
  for (const auto& [source, plan] : plans) {
    if (plan && (!OidIsValid(table) || plan->table_id == table)) plan->is_valid = false;
  }
}

void on_table_change(Datum /*argument*/, Oid table) {
  end_plans_of(table);
  if (const Oid parent = table_of_unlike_partition(table); OidIsValid(parent)) end_plans_of(parent);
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
    // Adding a check to a domain sends no invalidation for the tables that use it.
    for (const int cache : {NAMESPACEOID, CONSTROID}) {
      CacheRegisterSyscacheCallback(
          cache, [](Datum argument, int, uint32) { on_table_change(argument, InvalidOid); }, 0);
    }
    for (const int cache : {PROCOID, TYPEOID}) CacheRegisterSyscacheCallback(cache, on_code_change, 0);
  });
}

bool has_internal_trigger(Relation table) {
  return std::ranges::any_of(pg::triggers_in(table->trigdesc), &Trigger::tgisinternal);
}

// A domain checks even a NULL, and may get a default later.
Node* default_or_null(Relation table, const FormData_pg_attribute& column) {
  Node* value = build_column_default(table, column.attnum);
  if (value != nullptr || get_typtype(column.atttypid) != TYPTYPE_DOMAIN) return value;
  return coerce_to_target_type(nullptr, reinterpret_cast<Node*>(makeNullConst(UNKNOWNOID, -1, InvalidOid)), UNKNOWNOID,
                               column.atttypid, column.atttypmod, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
}

}  // namespace

Relation open_first_of(std::span<const format::TableName> names) {
  for (const format::TableName& name : names) {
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

TablePlan::TablePlan(const format::Table& source, Relation table)
    : Shortcuts{RelationGetRelid(table)},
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
  const bool has_domain = table_code::has_any_domain(table);
  const bool has_code = table_code::dependence_of_table(table_id) != table_code::Dependence::None;
  values_need_settings = has_domain && has_code;
  // Planning folds constants, which runs the owner's functions.
  pg::run_as(table->rd_rel->relowner, [&] {
    if (values_need_settings) table_code::use_code_settings(table_code::code_owner_of(table));
    for (int i = 0; i < std::ssize(columns); ++i) plan_default(table, i);
    const pg::MemoryScope lasting(memory_);
    reads_rows |= table_code::has_domain_that_reads_rows(table);
  });
  values_run_code = std::ranges::any_of(columns, [](const Column& column) {
    return column.source >= 0 ? column.reader.may_run_checks() : column.default_value != nullptr;
  });
  relies_on_code = values_run_code || has_domain || has_code;
  reads_rows |= table_code::has_check_that_reads_rows(table);
  is_stamped = stamps::is_stamped(table);
  allows_merging = check_merging(source, table) && check_indexes_for_merging(source, table);
  has_any_trigger = table->rd_rel->relhastriggers;
  plan_order(source, table);
}

void TablePlan::plan_order(const format::Table& source, Relation table) {
  // A partition that is being detached has no ancestors any more.
  root_id = pg::call([&] {
    return llast_oid(lcons_oid(table_id, table->rd_rel->relispartition ? get_partition_ancestors(table_id) : NIL));
  });
  key_shape = format::mix_hash(0, source.encoding);
  const std::vector<int> attributes = key_attributes();
  bool is_bytewise = true;
  for (const int i : attributes) {
    const format::Column& sent = source.columns[columns[i].source];
    key_shape = format::mix_hash(format::mix_hash(key_shape, sent.name), sent.type.name) + (sent.is_binary ? 1 : 0);
    is_bytewise = is_bytewise && columns[i].reader.is_lossless() &&
                  pg::call([&] { return equals_bytewise(*TupleDescAttr(RelationGetDescr(table), i)); });
  }
  row_ties = is_bytewise ? ties_of_rows(table, attributes) : RowTies::Any;
  if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) {
    const PartitionTraits known = traits_of_known_partitions(table, pg::local_lineage(source).front(), attributes);
    row_ties = std::max(row_ties, known.ties);
    has_observing_partition = known.may_observe;
  }
  has_independent_rows = row_ties == RowTies::None;
  numbers_rows = std::ranges::any_of(columns, [](const Column& column) {
    return pg::call([&] { return contain_volatile_functions(reinterpret_cast<Node*>(column.default_value)); });
  });
  // The rule of stamps reads the table's indexes, and has foreign keys checked at the end of a source transaction.
  const bool may_pass = is_stamped ? allows_merging && has_independent_rows
                                   : row_ties != RowTies::Any && unlogged_key_column.empty() &&
                                         (allows_merging || pg::unique_key_within(table, attributes));
  allows_sorting = may_pass && !numbers_rows;
}

void TablePlan::map_column(const format::Table& source, int source_index, Relation table) {
  const format::Column& sent = source.columns[source_index];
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

std::vector<int> TablePlan::key_attributes() const {
  std::vector<int> attributes;
  for (int i = 0; i < std::ssize(columns); ++i) {
    if (columns[i].is_key) attributes.push_back(i);
  }
  return attributes;
}

void TablePlan::choose_key(Relation table) {
  narrow_key(table);
  std::vector<std::size_t> source_columns;
  for (const int attribute : key_attributes()) source_columns.push_back(columns[attribute].source);
  key = format::RowKey(std::move(source_columns));
}

// So far every column whose old value the source logs counts as part of the key.
void TablePlan::narrow_key(Relation table) {
  std::vector<int> chosen;
  for (const std::string& name : settings.key_columns) {
    const int attribute = chosen.emplace_back(attribute_named(table, name));
    if (attribute < 0 || !columns[attribute].is_key) unlogged_key_column = name;
  }
  if (!unlogged_key_column.empty()) return;
  if (chosen.empty()) chosen = pg::unique_key_within(table, key_attributes()).value_or(pg::UniqueKey{}).attributes;
  if (chosen.empty()) return;
  for (const int attribute : key_attributes()) {
    if (std::ranges::count(chosen, attribute) > 0) continue;
    columns[attribute].is_key = false;
    is_key_whole_row = false;
  }
}

void TablePlan::plan_default(Relation table, int index) {
  const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(table), index);
  if (columns[index].source >= 0 || attribute.attisdropped || attribute.attgenerated != '\0') return;
  const pg::MemoryScope lasting(memory_);
  Node* expression = pg::call([&] { return default_or_null(table, attribute); });
  if (expression == nullptr) return;
  if (table_code::dependence_of_expression(expression) != table_code::Dependence::None &&
      !std::exchange(values_need_settings, true)) {
    table_code::use_code_settings(table_code::code_owner_of(table));
  }
  pg::call([&] {
    columns[index].default_value = expression_planner(reinterpret_cast<Expr*>(expression));
    auto* planned = reinterpret_cast<Node*>(columns[index].default_value);
    reads_rows |= contain_volatile_functions_not_nextval(planned) || table_code::may_read_rows(planned);
  });
}

bool TablePlan::check_merging(const format::Table& source, Relation table) const {
  const TupleConstr* constraints = RelationGetDescr(table)->constr;
  if (constraints != nullptr && constraints->num_check > 0) return false;
  for (int i = 0; i < std::ssize(columns); ++i) {
    if (TupleDescAttr(RelationGetDescr(table), i)->attgenerated != '\0') return false;
    if (columns[i].source >= 0 && !columns[i].reader.is_lossless()) return false;
  }
  // Each step must meet the checks that these settings ask for.
  if (!settings.key_columns.empty() || !settings.conflict_lists.empty()) return false;
  // Old values are compared, unless stamps decide. A group checks foreign keys, whose triggers are a table's internal
  // ones.
  if (is_stamped ? !source.logs_whole_rows || has_internal_trigger(table) : source.logs_whole_rows) return false;
  return !reads_rows && table->rd_rel->relkind == RELKIND_RELATION && !table->rd_rel->relispartition &&
         !table_code::has_firing_trigger(table, table_code::TriggerLevel::Row);
}

// Changes merge by the source's key, so just that must tell the rows apart here.
bool TablePlan::check_indexes_for_merging(const format::Table& source, Relation table) {
  if ((!is_stamped && std::ssize(key.columns()) != std::ranges::count_if(source.columns, &format::Column::is_key)) ||
      !pg::unique_key_within(table, key_attributes())) {
    return false;
  }
  return pg::call([&] {
    const List* indexes = RelationGetIndexList(table);
    bool allows = true;
    for (int i = 0; i < list_length(indexes) && allows; ++i) {
      Relation index = index_open(list_nth_oid(indexes, i), RowExclusiveLock);
      const FormData_pg_index& definition = *index->rd_index;
      allows = !definition.indisexclusion && heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, nullptr);
      for (int place = 0; place < definition.indnatts && allows; ++place) {
        const int number = definition.indkey.values[place];
        allows = number > 0;
        if (allows && definition.indisunique && place < definition.indnkeyatts) {
          allows = columns[number - 1].is_key && has_default_equality(table, index, place);
        } else if (allows && TupleDescAttr(RelationGetDescr(table), number - 1)->attlen < 0) {
          longest_hidden_value = std::min(longest_hidden_value, kAlwaysIndexableBytes / definition.indnatts);
        }
      }
      index_close(index, RowExclusiveLock);
    }
    return allows;
  });
}

TablePlan& TablePlans::open(const format::Table& source, std::span<const format::TableName> names, Relation& table) {
  watch_for_changes();
  std::shared_ptr<TablePlan> plan = plans[source.id()];
  if (plan && plan->is_valid) {
    // Taking the lock processes pending invalidations, which may end the plan.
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

void TablePlans::check_partition(const TablePlan& plan, Relation table, Relation partition) {
  const PartitionTraits traits = traits_of_partition(partition, table, plan.key_attributes());
  if (traits.ties <= plan.row_ties && !traits.may_observe) return;
  note_unlike_partition(RelationGetRelid(partition), plan.table_id);
  end_plans_of(plan.table_id);
  throw Failure(sqlstate::kNotReady, cat("partition ", pg::name_of_table(RelationGetRelid(partition)),
                                         " has code or constraints of its own"));
}

void TablePlans::forget() { plans.clear(); }

}  // namespace streams::apply
