#include "pg/server.h"

#include "pg/query.h"

namespace streams::pg {

void begin_transaction() {
  call([] {
    SetCurrentStatementStartTimestamp();
    StartTransactionCommand();
    PushActiveSnapshot(GetTransactionSnapshot());
  });
}

void commit_transaction() {
  call([] {
    PopActiveSnapshot();
    CommitTransactionCommand();
  });
}

void abort_transaction() {
  call([] {
    LWLockReleaseAll();
    AbortOutOfAnyTransaction();
    MemoryContextSwitchTo(TopMemoryContext);
  });
}

void for_each_row(Sql sql, std::span<const Argument> arguments, const RowVisitor& on_row) {
  static std::unordered_map<const char*, SPIPlanPtr> plans;
  SPIPlanPtr& plan = plans[sql.text];
  std::vector<Oid> types;
  std::vector<Datum> values;
  std::string nulls;
  for (const Argument& argument : arguments) {
    types.push_back(argument.type);
    values.push_back(argument.value);
    nulls += argument.is_null ? 'n' : ' ';
  }
  const SPITupleTable* rows = call([&] {
    SPI_connect();
    if (plan == nullptr) {
      SPIPlanPtr prepared = SPI_prepare(sql.text, static_cast<int>(types.size()), types.data());
      SPI_keepplan(prepared);
      plan = prepared;
    }
    const int outcome = sql.uses_latest_snapshot
                            ? SPI_execute_snapshot(plan, values.data(), nulls.c_str(), GetLatestSnapshot(),
                                                   InvalidSnapshot, true, false, 0)
                            : SPI_execute_plan(plan, values.data(), nulls.c_str(), false, 0);
    if (outcome < 0) elog(ERROR, "%s in: %s", SPI_result_code_string(outcome), sql.text);
    return SPI_tuptable;
  });
  for (std::uint64_t i = 0; rows != nullptr && i < rows->numvals; ++i) on_row(rows->vals[i], rows->tupdesc);
  call([] { SPI_finish(); });
}

}  // namespace streams::pg
