#include "pg/server.h"

#include "apply/table/own_rows.h"

#include "pg/catalog_access.h"
#include "table_code/owner_scope.h"
#include "table_code/statement_settings.h"
#include "pg/compat.h"
#include "pg/names.h"
#include "rules/expression.h"
#include "apply/queries.h"

namespace streams::apply {
namespace {

Oid owner_of_table(Oid table) {
  return pg::call([&] {
    Relation open = relation_open(table, NoLock);
    const Oid owner = open->rd_rel->relowner;
    relation_close(open, NoLock);
    return owner;
  });
}

std::set<Oid> owners_in(const List* tables) {
  std::set<Oid> owners;
  for (int i = 0; i < list_length(tables); ++i) owners.insert(owner_of_table(list_nth_oid(tables, i)));
  return owners;
}

bool has_deferrable_trigger_in(const List* tables) {
  return pg::call([&] {
    bool has_any = false;
    for (int i = 0; i < list_length(tables); ++i) {
      Relation table = relation_open(list_nth_oid(tables, i), NoLock);
      for (int n = 0; table->trigdesc != nullptr && n < table->trigdesc->numtriggers; ++n) {
        has_any = has_any || table->trigdesc->triggers[n].tgdeferrable;
      }
      relation_close(table, NoLock);
    }
    return has_any;
  });
}

// Returns whether the statement found a row. The apply user's right to pass row security has been checked.
std::int64_t run_on_rows(std::string_view verb, Oid table, std::string_view condition, std::string_view rest,
                         DeferredWork* deferred = nullptr) {
  const format::TableName name = pg::name_of_table(table);
  const bool is_partitioned = pg::call([&] { return get_rel_relkind(table); }) == RELKIND_PARTITIONED_TABLE;
  const char* quoted = pg::call([&] { return quote_qualified_identifier(name.schema.c_str(), name.name.c_str()); });
  const std::string statement =
      cat(verb, is_partitioned ? " FROM " : " FROM ONLY ", quoted, " WHERE ", condition, rest);
  std::int64_t count = 0;
  const auto run_in = [&](const auto& role) {
    Oid owner = InvalidOid;
    int flags = 0;
    GetUserIdAndSecContext(&owner, &flags);
    SetUserIdAndSecContext(owner, flags | SECURITY_NOFORCE_RLS);
    pg::call([] { SPI_connect(); });
    table_code::execute_with_code_settings(statement.c_str());
    count = static_cast<std::int64_t>(SPI_processed);
    pg::call([] { SPI_finish(); });
    role.leave();
  };
  const table_code::CodeOwner owner{owner_of_table(table), pg::call([&] { return get_rel_namespace(table); })};
  if (deferred != nullptr && has_deferrable_trigger_in(lock_tree(table, NoLock))) {
    deferred->expect_triggers_of(owner);
    run_in(table_code::DeferringOwnerScope(owner.role));
  } else {
    run_in(pg::RoleScope(owner.role));
  }
  return count;
}

// The tables to run a statement on, so that no partition's code runs as the owner of another.
std::vector<Oid> parts_by_owner(Oid table, LOCKMODE lock) {
  const List* tree = lock_tree(table, lock);
  if (owners_in(tree).size() == 1) return {table};
  std::vector<Oid> leaves;
  for (int i = 0; i < list_length(tree); ++i) {
    const Oid id = list_nth_oid(tree, i);
    if (pg::call([&] { return get_rel_relkind(id); }) != RELKIND_PARTITIONED_TABLE) leaves.push_back(id);
  }
  return leaves;
}

struct ConditionScope {
  Oid table;
  const std::vector<std::string>& columns;
};

Node* resolve_row_parameter(ParseState* state, ParamRef* reference) {
  const auto& [table, columns] = *static_cast<const ConditionScope*>(state->p_ref_hook_state);
  if (reference->number < 1 || reference->number > std::ssize(columns)) return nullptr;
  const char* name = columns[reference->number - 1].c_str();
  const AttrNumber number = get_attnum(table, name);
  if (number <= 0) ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("it has no column \"%s\"", name));
  Oid type = InvalidOid;
  Oid collation = InvalidOid;
  std::int32_t modifier = -1;
  get_atttypetypmodcoll(table, number, &type, &modifier, &collation);
  return reinterpret_cast<Node*>(makeVar(1, number, type, modifier, collation, 0));
}

// Reading a literal can run a domain's check, before there is an expression to look at.
void refuse_any_call(ObjectAccessType access, Oid /*catalog*/, Oid object, int /*part*/, void* /*argument*/) {
  if (access != OAT_FUNCTION_EXECUTE) return;
  ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
          errmsg("a literal of their condition calls function %s", get_func_name(object)));
}

struct Call {
  const Node* node;
  const std::set<Oid>& table_owners;
};

bool check_call(Oid function, void* context) {
  const auto& [node, table_owners] = *static_cast<const Call*>(context);
  if (function == F_SATISFIES_HASH_PARTITION) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("the source's table is partitioned by hash, and this one not in the same way"));
  }
  // The system's operators and casts vary only with settings, and those are fixed.
  const bool is_named = IsA(node, FuncExpr) &&
                        reinterpret_cast<const FuncExpr*>(node)->funcformat != COERCE_EXPLICIT_CAST &&
                        reinterpret_cast<const FuncExpr*>(node)->funcformat != COERCE_IMPLICIT_CAST;
  if (func_volatile(function) != PROVOLATILE_IMMUTABLE && (is_named || function >= FirstNormalObjectId)) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("their condition calls function %s, which is not IMMUTABLE", get_func_name(function)));
  }
  const Oid author = reinterpret_cast<Form_pg_proc>(GETSTRUCT(SearchSysCacheCopy1(PROCOID, function)))->proowner;
  for (const Oid owner : table_owners) {
    if (has_privs_of_role(author, owner)) continue;
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("their condition calls function %s, whose owner lacks the rights of the table's owner",
                   get_func_name(function)));
  }
  return false;
}

bool check_calls(Node* node, void* table_owners) {
  if (node == nullptr) return false;
  const bool reads_container = IsA(node, CoerceViaIO) && get_typtype(exprType(node)) != TYPTYPE_ENUM &&
                               (get_typtype(exprType(node)) != TYPTYPE_BASE || type_is_array(exprType(node)));
  if (IsA(node, SQLValueFunction) || IsA(node, CoerceToDomain) || reads_container) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("their condition depends on the time, the session or a type's checks"));
  }
  Call call{node, *static_cast<const std::set<Oid>*>(table_owners)};
  check_functions_in_node(node, check_call, &call);
  return pg::walk_expression(node, check_calls, table_owners);
}

Node* parse_row_condition(Oid table, const format::RowCondition& condition) {
  ConditionScope scope{table, condition.columns};
  const object_access_hook_type outer_hook = std::exchange(object_access_hook, refuse_any_call);
  try {
    Node* node = pg::call([&] {
      ParseState* state = make_parsestate(nullptr);
      state->p_paramref_hook = resolve_row_parameter;
      state->p_ref_hook_state = &scope;
      return rules::parse_condition(state, condition.text.c_str());
    });
    object_access_hook = outer_hook;
    return node;
  } catch (...) {
    object_access_hook = outer_hook;
    throw;
  }
}

}  // namespace

List* lock_tree(Oid table, LOCKMODE lock) {
  return pg::call([&] {
    if (lock != NoLock) LockRelationOid(table, lock);
    const bool is_partitioned = get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE;
    return is_partitioned ? find_all_inheritors(table, lock, nullptr) : lappend_oid(NIL, table);
  });
}

bool has_rows(Oid table, std::string_view condition) {
  return std::ranges::any_of(parts_by_owner(table, AccessShareLock),
                             [&](Oid part) { return run_on_rows("SELECT", part, condition, " LIMIT 1") > 0; });
}

std::int64_t delete_rows(Oid table, std::string_view condition, DeferredWork& deferred) {
  std::int64_t count = 0;
  for (const Oid part : parts_by_owner(table, RowExclusiveLock))
    count += run_on_rows("DELETE", part, condition, "", &deferred);
  return count;
}

Node* expression_for(Oid table, std::span<const format::RowCondition> terms) {
  std::set<Oid> owners = owners_in(lock_tree(table, AccessShareLock));
  List* parsed = NIL;
  pg::run_as(owner_of_table(table), [&] {
    for (const format::RowCondition& term : terms) {
      Node* node = parse_row_condition(table, term);
      pg::call([&] {
        check_calls(node, &owners);
        parsed = lappend(parsed, node);
      });
    }
  });
  return pg::call([&] { return reinterpret_cast<Node*>(make_ands_explicit(parsed)); });
}

std::string OwnRows::sql_for(std::span<const format::RowCondition> terms) const {
  try {
    Node* node = expression_for(table, terms);
    return cat("(", pg::call([&] { return deparse_expression(node, deparse_context_for("t", table), false, false); }),
               ")");
  } catch (const Failure& failure) {
    if (failure.is_passing()) throw;
    refuse(failure.message);
  }
}

void OwnRows::refuse_if_shared(std::string_view condition, std::string_view source_database) const {
  const std::vector<queries::OtherWriter> writers = queries::other_writers(source_database, table, is_for_copy);
  // No other row may arrive between this look and the removal.
  if (!writers.empty()) lock_tree(table, ExclusiveLock);
  for (const queries::OtherWriter& writer : writers) {
    const format::RowCondition subset{writer.subset, writer.subset_columns};
    const std::string theirs = subset.text.empty() ? std::string(kEveryRow) : sql_for({&subset, 1});
    if (has_rows(table, cat("(", condition, ") AND ", theirs, " AND tableoid = ANY ('", writer.tables, "')"))) {
      refuse(writer.cause, writer.prevention);
    }
  }
}

void OwnRows::refuse(std::string_view cause, std::string_view prevention) const {
  throw Failure(
      sqlstate::kNotReady,
      cat(is_for_copy ? "resync_table" : "TRUNCATE", " of ", source_table, " cannot tell the source's rows in table ",
          pg::name_of_table(table), " from others: ", cause),
      cat(is_for_copy ? "Move the other rows to another table, empty this one, and call resync_table again."
                      : "Retry the transaction with apply_adm.execute_error and a user_procedure that, for this "
                        "TRUNCATE, deletes the source's rows and returns NULL.",
          prevention.empty() ? "" : " ", prevention));
}

}  // namespace streams::apply
