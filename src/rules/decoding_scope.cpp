#include "pg/server.h"

#include "rules/decoding_scope.h"

namespace streams::rules {
namespace {

ExecutorStart_hook_type next_hook = nullptr;

// A rule may read no table. A historic snapshot covers only catalogs, and the current rows would give another answer
// each time that the WAL is decoded.
void refuse_tables(QueryDesc* query, int flags) {
  if (const List* tables = query->plannedstmt->relationOids; tables != NIL) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("a function that runs at a capture cannot read table %s", get_rel_name(linitial_oid(tables))),
            errhint("Use the function at a propagation or an apply instead."));
  }
  (next_hook != nullptr ? next_hook : standard_ExecutorStart)(query, flags);
}

}  // namespace

DecodingScope::DecodingScope(bool is_in_present) {
  if (!is_decoding_) return;
  pg::call([&] {
    if (is_in_present) {
      past_ = GetCatalogSnapshot(InvalidOid);
      past_commands_ = HistoricSnapshotGetTupleCids();
      TeardownHistoricSnapshot(false);
      // The relation cache is left as it is, since decoding has one of its tables open.
      ResetCatalogCaches();
    }
    PushActiveSnapshot(GetCatalogSnapshot(InvalidOid));
  });
  next_hook = std::exchange(ExecutorStart_hook, refuse_tables);
}

DecodingScope::~DecodingScope() {
  if (!is_decoding_) return;
  ExecutorStart_hook = next_hook;
  // After an error, the abort does it.
  if (std::uncaught_exceptions() == exceptions_) PopActiveSnapshot();
  if (past_ == nullptr) return;
  InvalidateCatalogSnapshot();
  ResetCatalogCaches();
  SetupHistoricSnapshot(past_, past_commands_);
}

}  // namespace streams::rules
