#include "pg/server.h"

#include "ddl/table_events/row_reports.h"

#include "ddl/queries.h"
#include "pg/catalog_access.h"
#include "pg/identity.h"
#include "pg/names.h"
#include "tag/session_tag.h"

extern "C" {
#include "utils/json.h"
}

namespace streams::ddl {
namespace {

using pg::with_catalog_rights;

constexpr const char* kResyncHint = "It is out of step at each destination until streams_adm.resync_table copies it.";
constexpr const char* kShedHint = "streams_adm.health_check lists such rows until they are removed there.";

// Values keep their text.
bool is_widening(const ColumnState& before, const ColumnState& after) {
  constexpr std::array<Oid, 4> kNumbers{INT2OID, INT4OID, INT8OID, NUMERICOID};
  const auto wider = std::ranges::find(kNumbers, after.type);
  return wider != kNumbers.end() && std::ranges::find(kNumbers, before.type) < wider && after.type_modifier < 0;
}

bool ignores_trailing_blanks(const ColumnState& column) { return column.type == BPCHAROID; }

bool has_time_zone(const ColumnState& column) { return column.type == TIMESTAMPTZOID || column.type == TIMETZOID; }

std::vector<TableState> tables_using(Oid type) {
  std::vector<TableState> tables;
  for (const Oid id : queries::tables_using_type(type)) {
    std::optional<TableState> table = state_of(id);
    if (table && !table->is_unlogged && may_have_rows(id)) tables.push_back(std::move(*table));
  }
  return tables;
}

// As the destination prints it, with the catalog's search_path.
std::string name_of_type(Oid type, std::int32_t modifier = -1) {
  std::string name;
  with_catalog_rights([&] { name = pg::call([&] { return format_type_with_typemod(type, modifier); }); });
  return name;
}

}  // namespace

// The members of a JSON object.
class RowReports::Event {
 public:
  Event(const char* kind, const std::string& cause) { text("kind", kind).text("cause", cause); }

  Event& json(const char* key, std::string_view value) {
    members_ += cat(", \"", key, "\": ", value);
    return *this;
  }
  Event& flag(const char* key, bool value) { return json(key, value ? "true" : "false"); }
  Event& text(const char* key, const std::string& value) { return json(key, json_string(value)); }
  Event& name(const char* key, const format::TableName& table) {
    return json(key, cat(R"({"schema_name": )", json_string(table.schema), R"(, "object_name": )",
                         json_string(table.name), "}"));
  }
  const std::string& members() const { return members_; }

 private:
  static std::string json_string(const std::string& value) {
    return pg::call([&] {
      StringInfo out = makeStringInfo();
      escape_json(out, value.c_str());
      return out->data;
    });
  }

  std::string members_;
};

void RowReports::log(const Subject& table, const Event& event) const {
  if (!queries::are_rows_captured(table)) return;
  format::TableDefinition definition;
  definition.lineage = table.names;
  definition.former_names = table.former_names;
  definition.encoding = GetDatabaseEncodingName();
  definition.event = cat(R"({"table_id": )", table.address.objectId, R"(, "statement_start": ")", statement_start_,
                         "\"", event.members(), "}");
  const auto description = format::Table::create(std::move(definition));
  queries::log_table_event(*description);
}

// A statement may reach thousands of partitions. A tagged one is meant to stay here.
void RowReports::warn_once(const std::string& message, const char* hint) {
  if (!tag::is_set() && given_hints_.insert(hint).second) pg::report(WARNING, message, hint);
}

void RowReports::departure(const Transition& table) {
  const TableState& before = *table.before;
  if (!queries::are_rows_captured(before.subject)) return;
  const bool has_rows = table.after ? may_have_rows(before.subject.table) : table.had_rows;
  const bool is_detached = table.changes_parent() && OidIsValid(before.parent);
  const char* deed = !table.after ? " was dropped" : is_detached ? " was detached" : " was renamed or moved";
  Event event("DEPARTURE", cat(before.name(), deed));
  event.flag("has_rows", has_rows).flag("is_detached", is_detached);
  event.flag("keeps_name", table.after && table.after->name() == before.name());
  event.flag("keeps_parent", table.after && !table.changes_parent());
  log(before.subject, event);

  if (before.is_unlogged || queries::is_ddl_captured(before.subject)) return;
  if (table.after && !is_detached && !queries::are_rows_captured(table.after->subject)) {
    warn_once(cat("table ", before.name(), " is no longer captured under its new name"),
              "Its rows stay at each destination. Add rules for the new name to go on replicating it.");
  } else if (has_rows && (!table.after || is_detached)) {
    warn_once(cat("table ", before.name(), deed, ", but its rows stay at each destination"), kShedHint);
  }
}

void RowReports::creation(const Subject& table) {
  log(table, Event("ARRIVAL", cat(table.object, " was created anew")));
}

void RowReports::arrival(const Transition& table) {
  const TableState& after = *table.after;
  const Oid id = after.subject.table;
  // The rows of a new table are in WAL.
  const bool has_rows = table.before && may_have_rows(id);
  const std::string cause = !table.before              ? cat(after.name(), " was created anew")
                            : !table.changes_parent()  ? cat(table.before->name(), " became ", after.name())
                            : OidIsValid(after.parent) ? cat(after.name(), " was attached with its rows")
                                                       : cat(after.name(), " was detached");
  Event event("ARRIVAL", cause);
  event.flag("has_rows", has_rows).flag("is_unlogged", after.is_unlogged).name("name", after.name());
  event.flag("keeps_parent", table.before && !table.changes_parent());
  if (table.before) event.name("former_name", table.before->name());
  log(after.subject, event);

  for (const Oid member : tree_of(id)) {
    if (pg::call([&] { return get_rel_persistence(member); }) != RELPERSISTENCE_UNLOGGED) continue;
    const std::optional<TableState> partition = state_of(member);
    if (!partition || !partition->is_unlogged || !OidIsValid(partition->parent)) continue;
    log(partition->subject, Event("UNLOGGED", cat(partition->name(), " is unlogged")));
  }
  if (has_rows && !after.is_unlogged && !queries::are_rows_captured(table.before->subject) &&
      queries::are_rows_captured(after.subject) && !queries::is_ddl_captured(after.subject)) {
    warn_once(cat("table ", after.name(), " comes under a rule, but the rows that it has are not sent"), kResyncHint);
  }
}

void RowReports::log_new_values(const TableState& table, const std::string& cause) {
  log(table.subject, Event("VALUES", cause));
  if (!queries::are_rows_captured(table.subject) || queries::is_ddl_captured(table.subject)) return;
  warn_once(cat("the new values of table ", table.name(), " are not sent"), kResyncHint);
}

void RowReports::contents(const TableState& before, const TableState& after, const std::set<std::string>& recomputed) {
  if (!after.has_storage()) return;
  if (after.is_unlogged) {
    if (!before.is_unlogged) log(after.subject, Event("UNLOGGED", cat(after.name(), " is unlogged")));
    return;
  }
  const Oid id = after.subject.table;
  if (before.is_unlogged) {
    return log(after.subject, Event("LOGGED", cat(after.name(), " was unlogged")).flag("has_rows", may_have_rows(id)));
  }
  const bool is_rewritten = after.file != before.file;
  for (const auto& [number, old_column] : before.columns) {
    const auto kept = after.columns.find(number);
    const ColumnState* new_column = kept != after.columns.end() ? &kept->second : nullptr;
    const bool is_recomputed =
        new_column != nullptr && is_rewritten &&
        (recomputed.contains(old_column.name) ||
         (OidIsValid(new_column->generation) && new_column->generation != old_column.generation) ||
         (new_column->type != old_column.type && (has_time_zone(old_column) || has_time_zone(*new_column))));
    if (!is_recomputed) {
      column(after, &old_column, new_column, is_rewritten);
    } else if (may_have_rows(id)) {
      log_new_values(after, cat("ALTER TABLE computed new values for column ", old_column.name));
    }
  }
  for (const auto& [number, new_column] : after.columns) {
    if (!before.columns.contains(number)) column(after, nullptr, &new_column, is_rewritten);
  }
}

void RowReports::column(const TableState& table, const ColumnState* before, const ColumnState* after,
                        bool is_rewritten) {
  const Oid id = table.subject.table;
  if (before == nullptr) {
    if (!may_have_rows(id)) return;
    const std::string fill = queries::column_fill(id, after->name, is_rewritten);
    log(table.subject, Event("NEW COLUMN", cat("column ", after->name, " was added"))
                           .text("column_name", after->name)
                           .json("fill", fill));
  } else if (after == nullptr) {
    log(table.subject,
        Event("LOST COLUMN", cat("column ", before->name, " was dropped")).text("column_name", before->name));
  } else if (after->name != before->name) {
    log(table.subject, Event("LOST COLUMN", cat("column ", before->name, " was renamed to ", after->name))
                           .text("column_name", before->name)
                           .text("new_name", after->name)
                           .flag("has_rows", may_have_rows(id)));
  } else if ((is_rewritten || ignores_trailing_blanks(*after) != ignores_trailing_blanks(*before)) &&
             (after->type != before->type || after->type_modifier != before->type_modifier) &&
             !is_widening(*before, *after) && may_have_rows(id)) {
    const std::string type = name_of_type(after->type, after->type_modifier);
    log(table.subject, Event("TYPE", cat("column ", after->name, " was converted to ", type))
                           .text("column_name", after->name)
                           .text("type_name", type));
  }
}

void RowReports::renamed_label(Oid type, const char* old_label, const char* new_label) {
  const std::string name = name_of_type(type);
  Event event("LABEL", cat("label ", old_label, " of type ", name, " was renamed to ", new_label));
  event.text("type_name", name).text("old_label", old_label).text("new_name", new_label);
  for (const TableState& table : tables_using(type)) log(table.subject, event);
}

void RowReports::replaced_attribute(Oid type) {
  for (const TableState& table : tables_using(type)) {
    log_new_values(table, cat("type ", name_of_type(type), " lost an attribute and gained one"));
  }
}

}  // namespace streams::ddl
