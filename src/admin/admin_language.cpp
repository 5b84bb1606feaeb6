// The streams_admin language, in which the public routines are written.
//
// They write to a catalog that their callers cannot touch, so they must run as the extension's owner. SECURITY DEFINER
// would do that, but forgets the calling role and its search_path, which they need to check privileges and to resolve
// table names. This language is PL/pgSQL that runs as the function's owner and remembers both.
//
// The routines only write rows, in the caller's transaction, so an error or a crash leaves nothing half done.
#include "pg/server.h"

#include "admin/admin_language.h"

#include "runtime/pending_update.h"
#include "pg/function.h"
#include "pg/identity.h"
#include "pg/read_only.h"

namespace streams::admin {
namespace {

struct Caller {
  Oid role;
  std::string search_path;
  // The role that the call runs as. Code under any other role is not part of this call.
  Oid owner;
};

const Caller* current_caller = nullptr;

const Caller* active_caller() {
  return current_caller != nullptr && current_caller->owner == GetUserId() ? current_caller : nullptr;
}

class CallerScope {
 public:
  explicit CallerScope(const Caller& caller) : outer_(std::exchange(current_caller, &caller)) {}
  CallerScope(const CallerScope&) = delete;
  CallerScope& operator=(const CallerScope&) = delete;
  ~CallerScope() { current_caller = outer_; }

 private:
  const Caller* outer_;
};

Oid owner_of(Oid function) {
  return pg::call([&] {
    HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(tuple)) elog(ERROR, "cache lookup failed for function %u", function);
    const Oid owner = reinterpret_cast<Form_pg_proc>(GETSTRUCT(tuple))->proowner;
    ReleaseSysCache(tuple);
    return owner;
  });
}

Datum run_plpgsql(FunctionCallInfo fcinfo) {
  return pg::call([&] {
    static PGFunction handler = nullptr;
    if (handler == nullptr) {
      handler = reinterpret_cast<PGFunction>(
          load_external_function("$libdir/plpgsql", "plpgsql_call_handler", true, nullptr));
    }
    return handler(fcinfo);
  });
}

}  // namespace

bool is_in_admin_call() { return current_caller != nullptr; }

STREAMS_FUNCTION(admin_call_handler) {
  if (!is_in_admin_call()) runtime::check_version_for(fcinfo->flinfo->fn_oid);
  const Caller* outer = active_caller();
  Caller caller = outer != nullptr ? *outer : Caller{GetUserId(), namespace_search_path, InvalidOid};
  caller.owner = owner_of(fcinfo->flinfo->fn_oid);
  const CallerScope scope(caller);
  const pg::OwnWrites own;
  Datum result = 0;
  pg::run_as(
      caller.owner,
      [&] {
        pg::set_in_scope("search_path", pg::kFixedSearchPath);
        // The caller, or the database's owner, must not choose what the owner's SQL means.
        pg::set_in_scope("standard_conforming_strings", "on");
        pg::set_in_scope("quote_all_identifiers", "off");
        pg::set_in_scope("array_nulls", "on");
        pg::set_in_scope("transform_null_equals", "off");
        // The planner overrates queries on the catalogs, and compiling one takes far longer than running it.
        pg::set_in_scope("jit", "off");
        // The catalog relies on its foreign keys and triggers.
        if (SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA) {
          pg::set_in_scope("session_replication_role", "origin");
        }
        result = run_plpgsql(fcinfo);
      },
      pg::RoleScope::Kind::Unrestricted);
  return result;
}

STREAMS_FUNCTION(admin_caller) {
  const Caller* caller = active_caller();
  return ObjectIdGetDatum(caller != nullptr ? caller->role : GetUserId());
}

STREAMS_FUNCTION(admin_caller_search_path) {
  const Caller* caller = active_caller();
  return pg::result(fcinfo, caller != nullptr ? caller->search_path.c_str() : namespace_search_path);
}

}  // namespace streams::admin
