// The destination's half of a copy, in the backends of the source's connections. Rows are written by the apply's own
// code, so that they meet the same rules, rights, conversions and routing as the changes after them.
#include "pg/server.h"

#include "apply/transaction/applier.h"
#include "table_code/statement_settings.h"
#include "format/batch_pack.h"
#include "pg/function.h"
#include "pg/identity.h"
#include "pg/query.h"
#include "pg/settings.h"
#include "table_code/fire_once.h"
#include "setup/queries.h"
#include "setup/loader.h"
#include "runtime/standbys.h"
#include "apply/remote/remote_writer.h"

namespace streams::setup {
namespace {

using apply::Admission;

// Changing the setting would drop every cached plan, twice for each range. Plans depend on it only through rules, and
// outside this scope the connection runs only our own statements.
class ReplicaRole {
 public:
  ReplicaRole() = default;
  ReplicaRole(const ReplicaRole&) = delete;
  ReplicaRole& operator=(const ReplicaRole&) = delete;
  ~ReplicaRole() { SessionReplicationRole = outer_; }

 private:
  int outer_ = std::exchange(SessionReplicationRole, SESSION_REPLICATION_ROLE_REPLICA);
};

void decode_pack(std::string_view pack, format::BatchDecoder& decoder,
                 const std::function<void(format::Batch&, bool)>& visit) {
  format::Batch batch;
  while (!pack.empty()) {
    batch.bytes = format::take_batch(pack);
    decoder.decode(batch);
    visit(batch, !pack.empty());
  }
}

template <typename Body>
void for_copied_rows(std::int32_t apply_id, Body&& body) {
  const apply::ApplyContext context(apply_id);
  Admission admission(context.id, {.source_database = context.source_database});
  admission.reload();
  admission.take_copied_rows();
  format::BatchDecoder decoder;
  as_an_apply([&] { body(context, admission, decoder); });
}

}  // namespace

void as_an_apply(const std::function<void()>& body) {
  pg::run_as(
      GetUserId(),
      [&] {
        pg::pin_values_in_scope();
        // So that an abort puts the role back, whatever is set meanwhile.
        pg::set_in_scope("session_replication_role", "origin");
        const ReplicaRole replica;
        pg::call([] { PushCopiedSnapshot(GetLatestSnapshot()); });
        body();
        pg::call([] { PopActiveSnapshot(); });
      },
      pg::RoleScope::Kind::Unrestricted);
}

void for_each_batch(std::string_view pack, const std::function<void(format::Batch&)>& visit) {
  format::BatchDecoder decoder;
  decode_pack(pack, decoder, [&](format::Batch& batch, bool /*has_next*/) { visit(batch); });
}

std::int64_t write_rows(std::int32_t apply_id, std::string_view pack,
                        const std::function<void(format::Batch&)>& choose) {
  std::int64_t count = 0;
  for_copied_rows(apply_id, [&](const auto& context, Admission& admission, format::BatchDecoder& decoder) {
    apply::Applier applier(admission, context, apply::Pace::Fast);
    decode_pack(pack, decoder, [&](format::Batch& batch, bool has_next) {
      choose(batch);
      applier.apply(batch.sections, has_next);
    });
    applier.finish();
    count = admission.admitted_count();
  });
  return count;
}

// The source has truncated nothing, so no handler hears of it.
void remove_rows(std::int32_t apply_id, std::string_view pack, const apply::Truncation::Remover& remove) {
  for_copied_rows(apply_id, [&](const auto& context, Admission& admission, format::BatchDecoder& decoder) {
    apply::Truncation truncation;
    decode_pack(pack, decoder, [&](format::Batch& batch, bool /*has_next*/) {
      std::vector<apply::Admitted> admitted;
      for (format::Change& change : batch.changes) admission.admit(change, batch.sections[0].transaction, admitted);
      for (const auto& [change, names] : admitted) truncation.add(*change, names);
    });
    if (context.far_end) {
      if (!truncation.is_empty())
        apply::remote::RemoteWriter(context, apply::Pace::RowByRow, true).truncate(truncation);
      return;
    }
    const tag::Scope tagged(context.tag);
    tag::before_write();
    const table_code::ApplyScope fire_once(context.source_database);
    apply::OpenTables tables;
    if (!truncation.is_empty()) truncation.run(tables, context.policy(), remove);
    tables.fire_deferred_triggers();
  });
}

STREAMS_FUNCTION(write_copied_rows) {
  write_rows(PG_GETARG_INT32(0), pg::text_argument(fcinfo, 1), [](format::Batch& /*batch*/) {});
  return pg::kVoid;
}

STREAMS_FUNCTION(remove_replaced_rows) {
  remove_rows(PG_GETARG_INT32(0), pg::text_argument(fcinfo, 1), apply::delete_rows);
  return pg::kVoid;
}

STREAMS_FUNCTION(write_held_changes) {
  const std::int32_t load_id = PG_GETARG_INT32(1);
  const std::vector<queries::HeldChange> held = queries::take_held_changes(load_id, PG_GETARG_INT32(2));
  if (held.empty()) return Int32GetDatum(0);
  const apply::ApplyContext context(PG_GETARG_INT32(0));
  Admission admission(context.id, {.lane_id = held.front().lane_id,
                                   .source_database = context.source_database,
                                   .start_scn = held.front().lane_start_scn});
  admission.reload();
  admission.take_changes_held_by(load_id);
  as_an_apply([&] {
    format::BatchDecoder decoder;
    apply::Applier applier(admission, context, apply::Pace::RowByRow);
    for (std::size_t i = 0; i < held.size(); ++i) {
      const bool goes_on = i + 1 < held.size() && held[i + 1].commit_scn == held[i].commit_scn;
      decode_pack(held[i].pack, decoder, [&](const format::Batch& batch, bool has_next) {
        applier.apply(batch.sections, goes_on || has_next);
      });
    }
    applier.finish();
  });
  return Int32GetDatum(static_cast<std::int32_t>(held.size()));
}

STREAMS_FUNCTION(execute_as) {
  const std::string statement(pg::text_argument(fcinfo, 1));
  std::optional<std::string> value;
  const table_code::SetUpScope set_up;
  // As for replicated DDL, a superuser's extension may use temporary tables.
  const bool is_trusted =
      statement.starts_with("CREATE EXTENSION ") && pg::call([&] { return superuser_arg(PG_GETARG_OID(0)); });
  pg::run_as(
      PG_GETARG_OID(0),
      [&] {
        // With row security in force, a table could seem empty, or stay partly full.
        pg::set_in_scope("row_security", "off");
        if (PG_GETARG_BOOL(2)) pg::set_in_scope("session_replication_role", "replica");
        const char* text = pg::call([&]() -> const char* {
          SPI_connect();
          const int outcome = table_code::execute_with_code_settings(statement.c_str());
          if (outcome < 0) elog(ERROR, "%s in: %s", SPI_result_code_string(outcome), statement.c_str());
          if (SPI_tuptable == nullptr || SPI_processed == 0) return nullptr;
          return SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
        });
        if (text != nullptr) value = text;
        pg::call([] { SPI_finish(); });
      },
      is_trusted ? pg::RoleScope::Kind::Unrestricted : pg::RoleScope::Kind::Restricted);
  return pg::result(fcinfo, value);
}

}  // namespace streams::setup
