#include "pg/server.h"

#include "apply/table/single_change.h"

#include "apply/table/target.h"
#include "apply/table/truncation.h"
#include "tag/session_tag.h"

namespace streams::apply {

void apply_single_change(const format::Change& change, std::span<const format::TableName> names,
                         const format::Transaction& transaction, const WritePolicy& policy, DeferredWork& deferred) {
  tag::before_write();
  pg::call([] {
    CommandCounterIncrement();
    PushCopiedSnapshot(GetTransactionSnapshot());
  });
  OpenTables tables(deferred);
  if (format::is_truncate(change.command)) {
    Truncation truncation;
    truncation.add(change, names);
    truncation.run(tables, policy);
  } else {
    Target target(tables, *change.table, names, policy);
    target.apply(change, transaction, Pace::RowByRow);
    target.close();
    tables.close();
  }
  pg::call([] {
    PopActiveSnapshot();
    CommandCounterIncrement();
  });
}

}  // namespace streams::apply
