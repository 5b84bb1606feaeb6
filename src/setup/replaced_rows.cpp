// Tells the destination which rows a resync replaces. It takes the form of TRUNCATEs, which pass the same rules as the
// copied rows.
#include "pg/server.h"

#include "capture/downstream/table_changes.h"
#include "capture/truncated_rows.h"
#include "ddl/former_names.h"
#include "setup/route_filter.h"
#include "pg/function.h"
#include "pg/names.h"

namespace streams::setup {

namespace {

using Description = std::shared_ptr<const format::Table>;

// The table comes first, and then its partitions.
std::vector<Description> truncates_here(Oid root) {
  const char kind = pg::call([&] { return get_rel_relkind(root); });
  if (kind == '\0') return {};
  std::vector<Description> truncates;
  // A table that is in no partition tree needs only its name, and so no lock.
  const bool is_in_tree = kind == RELKIND_PARTITIONED_TABLE || pg::call([&] { return get_rel_relispartition(root); });
  const List* tree = is_in_tree ? pg::call([&] {
    LockRelationOid(root, AccessShareLock);
    return find_all_inheritors(root, AccessShareLock, nullptr);
  })
                                : pg::call([&] { return lappend_oid(NIL, root); });
  for (int i = 0; i < list_length(tree); ++i) {
    std::vector<Oid> lineage{list_nth_oid(tree, i)};
    Relation table = is_in_tree ? pg::call([&] { return try_relation_open(lineage[0], AccessShareLock); }) : nullptr;
    format::TableDefinition definition;
    definition.lineage = table != nullptr ? pg::lineage_of(table, lineage) : std::vector{pg::name_of_table(lineage[0])};
    definition.former_names = ddl::former_names_of(lineage, definition.lineage);
    definition.encoding = GetDatabaseEncodingName();
    truncates.push_back(table != nullptr
                            ? capture::describe_truncate(table, definition, capture::Emptying::Resync)
                            : format::describe_truncate(definition, {.is_reload = true, .is_for_copy = true}));
    if (table != nullptr) pg::call([&] { relation_close(table, NoLock); });
  }
  return truncates;
}

std::vector<Description> truncates_at_source(Oid root, const std::string& facts) {
  const capture::downstream::SourceCatalog catalog(facts);
  std::vector<Description> truncates;
  for (const Oid id : catalog.tables()) {
    const capture::downstream::Facts& table = *catalog.find(id);
    if (std::ranges::count(catalog.lineage_of(table), root, &capture::downstream::Facts::id) == 0) continue;
    truncates.push_back(capture::downstream::describe_truncate(catalog, table, catalog.describe(table),
                                                               {.is_reload = true, .is_for_copy = true}));
  }
  std::ranges::stable_sort(truncates, {}, [](const Description& table) { return table->lineage.size(); });
  return truncates;
}

}  // namespace

STREAMS_FUNCTION(replaced_rows) {
  const Oid root = PG_GETARG_OID(3);
  const std::vector<Description> truncates =
      PG_ARGISNULL(5) ? truncates_here(root) : truncates_at_source(root, std::string(pg::text_argument(fcinfo, 5)));
  if (truncates.empty()) return pg::result(fcinfo, std::optional<bool>());

  const Route route{PG_GETARG_INT32(0), PG_GETARG_INT32(1), std::string(pg::text_argument(fcinfo, 2))};
  const format::Transaction transaction{.commit_scn = Scn{PG_GETARG_LSN(4)}};
  format::BatchPacker packer(transaction);
  RouteFilter filter(route, transaction, packer);
  for (const Description& description : truncates) {
    format::Change change{.command = format::Command::Truncate, .table = description.get()};
    filter.add(change);
  }
  return pg::result(fcinfo, pg::Bytes{packer.finish()});
}

}  // namespace streams::setup
