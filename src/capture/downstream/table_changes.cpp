#include "pg/server.h"

#include "capture/downstream/table_changes.h"

#include "capture/downstream/relation.h"

namespace streams::capture::downstream {
namespace {

struct Transition {
  Facts after;
  // Empty for a new table.
  std::optional<format::TableDefinition> former;
  std::vector<queries::Event> events;
};

std::vector<std::string> in_turns(const std::vector<format::TableName>& names) {
  std::vector<std::string> parts;
  for (const format::TableName& name : names) parts.insert(parts.end(), {name.schema, name.name});
  return parts;
}

Description with_event(format::TableDefinition table, const queries::Event& event) {
  table.event = event.json;
  return format::Table::create(std::move(table));
}

std::size_t depth_of(const Description& table) { return table->lineage.size(); }

}  // namespace

TableChanges take_facts(std::int32_t capture_id, SourceCatalog& catalog, SourceCatalog::Changes& changes,
                        TransactionId subtransaction, const std::string& facts_by_id, Scn scn, bool is_replicated) {
  TableChanges result;
  std::vector<Transition> transitions;
  for (const Facts& told : queries::parse_facts(facts_by_id)) {
    const Facts* before = catalog.find(told.id);
    if (before == nullptr && told.json.empty()) continue;
    Transition& next = transitions.emplace_back();
    if (before != nullptr) next.former = catalog.describe(*before);
    const bool keeps_names = is_replicated && next.former;
    next.after = queries::next_facts(capture_id, catalog.schemas(), before, told, scn,
                                     keeps_names ? in_turns(next.former->lineage) : in_turns({}));
    next.events = queries::events_between(before, next.after, scn);
    result.is_visible |= before == nullptr || !next.events.empty() || before->captured_from != next.after.captured_from;
    if (before != nullptr && OidIsValid(before->parent) && !told.json.empty() && !OidIsValid(told.parent))
      result.detached = {told.schema, told.name};
  }
  for (const Transition& each : transitions) catalog.change(changes, subtransaction, each.after);

  // A table leaves after its partitions, and arrives before them.
  std::vector<Description> others;
  for (const Transition& each : transitions) {
    for (const queries::Event& event : each.events) {
      if (event.kind == "VALUES") result.computed_columns.insert(event.column);
      if (!event.backfill.empty()) result.backfills[event.column] = event.backfill;
      if (event.kind == "DEPARTURE" && each.former) {
        result.events.push_back(with_event(*each.former, event));
      } else {
        others.push_back(with_event(catalog.describe(each.after), event));
      }
    }
  }
  std::ranges::stable_sort(result.events, std::greater(), depth_of);
  std::ranges::stable_sort(others, std::less(), depth_of);
  result.events.insert(result.events.end(), others.begin(), others.end());
  return result;
}

void take_schema_name(SourceCatalog& catalog, SourceCatalog::Changes& changes, TransactionId subtransaction,
                      const format::DdlRecord& record) {
  const bool is_rename = record.command_type == "ALTER SCHEMA" && !record.new_name.schema.empty();
  if (!is_rename && (record.command_type != "DROP SCHEMA" || catalog.schemas() == nullptr)) return;
  catalog.change(changes, subtransaction,
                 queries::next_schema_facts(catalog.schemas(), record.object.schema, record.new_name.schema));
}

std::vector<const Facts*> wholly_truncated(const SourceCatalog& catalog, std::span<const std::uint32_t> tables) {
  std::vector<const Facts*> whole;
  std::map<Oid, std::int32_t> truncated_parts;
  for (const Oid id : tables) {
    const Facts* table = catalog.find(id);
    for (const Facts* parent = nullptr; table != nullptr; table = parent) {
      parent = catalog.find(table->parent);
      if (parent == nullptr || ++truncated_parts[parent->id] != parent->partitions) break;
      whole.push_back(parent);
    }
  }
  return whole;
}

Description describe_truncate(const SourceCatalog& catalog, const Facts& table, format::TableDefinition description,
                              format::TruncatedRows rows) {
  rows.bounds = catalog.bounds_of(table);
  rows.parts = static_cast<std::uint32_t>(table.partitions + (table.has_gaps && !rows.is_for_copy ? 1 : 0));
  format::TableDefinition converted;
  converted.truncated = std::move(rows);
  convert_names(converted, description.encoding);
  return format::describe_truncate(std::move(description), std::move(converted.truncated));
}

}  // namespace streams::capture::downstream
