#include "pg/server.h"

#include "stamps/statements.h"

#include "pg/commands.h"
#include "pg/function.h"
#include "pg/identity.h"
#include "pg/names.h"
#include "stamps/stamped_table.h"
#include "table_code/fire_once.h"
#include "tag/session_tag.h"

namespace streams::stamps {
namespace {

// NIL unless the table is stamped.
List* applications_columns(const CopyStmt& copy) {
  const Oid id = pg::call([&] { return RangeVarGetRelid(copy.relation, NoLock, true); });
  if (!OidIsValid(id) || pg::call([&] { return get_attnum(id, kStampColumn.data()); }) == InvalidAttrNumber) return NIL;
  Relation relation = pg::call([&] { return table_open(id, AccessShareLock); });
  const auto table = StampedTable::of(relation);
  return pg::call([&] {
    List* names = NIL;
    for (int i = 0; table && i < RelationGetNumberOfAttributes(relation); ++i) {
      const FormData_pg_attribute& column = *TupleDescAttr(RelationGetDescr(relation), i);
      if (column.attisdropped || column.attgenerated != '\0' || table->is_own_column(i)) continue;
      names = lappend(names, makeString(pstrdup(NameStr(column.attname))));
    }
    table_close(relation, NoLock);
    return names;
  });
}

}  // namespace

bool is_applications_write() { return !tag::is_set() && table_code::ApplyScope::current() == nullptr; }

void leave_stamps_out_of_copy(const pg::UtilityCall& utility) {
  const auto* copy = pg::as<CopyStmt>(utility.command());
  if (!IsA(copy, CopyStmt) || copy->relation == nullptr || copy->attlist != NIL) return utility.proceed();
  List* columns = pg::entry([&] { return applications_columns(*copy); });
  if (columns == NIL) return utility.proceed();
  pg::UtilityCall listed = utility;
  listed.statement = pg::copy_of(utility.statement);
  pg::as<CopyStmt>(listed.command())->attlist = columns;
  listed.proceed();
}

void refuse_truncate(ObjectAccessType access, Oid /*catalog*/, Oid object, int /*column*/, void* /*argument*/) {
  if (access != OAT_TRUNCATE || !is_applications_write()) return;
  Relation table = relation_open(object, AccessShareLock);
  const bool is_refused = is_stamped(table);
  relation_close(table, NoLock);
  if (!is_refused) return;
  pg::entry([&] {
    throw Failure(sqlstate::kFeatureNotSupported,
                  cat("table ", pg::name_of_table(object), " is written in several databases, and cannot be truncated"),
                  "Use DELETE, which tells the others which rows to remove.");
  });
}

// alter_as(role, statement, stays_here)
STREAMS_FUNCTION(alter_as) {
  const std::string statement(pg::text_argument(fcinfo, 1));
  std::optional<tag::Scope> local;
  if (PG_GETARG_BOOL(2)) local.emplace(std::string(1, '\0'));
  pg::run_as(PG_GETARG_OID(0), [&] {
    pg::set_in_scope("client_min_messages", "warning");
    pg::call([&] {
      SPI_connect();
      SPI_execute(statement.c_str(), false, 0);
      SPI_finish();
    });
  });
  return pg::kVoid;
}

}  // namespace streams::stamps
