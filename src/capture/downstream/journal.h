// Turns the entries that the source's helper writes into DDL records.
//
// An entry has the command's tag, the objects that it changed, the role and settings that it ran under, and the new
// facts of the tables. An event trigger does not get its statement's own text, but only the client's whole one. So the
// entry also says how many statements with that tag have run from that text, and statement_text.h finds the right one.
#pragma once

#include "pg/server.h"

#include "capture/downstream/statement_text.h"
#include "capture/downstream/table_changes.h"
#include "format/ddl_record.h"

namespace streams::capture::downstream {

// One statement about one object.
struct Statement {
  Description subject;
  format::DdlRecord record;
};

// One entry. Needs a transaction.
class Journaled {
 public:
  // `catalog` does not have the entry's facts yet.
  Journaled(std::int32_t capture_id, const std::string& json, const SourceCatalog& catalog, ClientText& client_text);

  const std::string& tables() const { return entry_.tables; }
  Oid refilled_table() const { return entry_.refilled; }
  bool has_failed() const { return !entry_.failure.empty(); }
  // None if the statement never travels.
  const std::vector<Statement>& statements() const { return statements_; }
  // Once the catalog has the facts.
  void complete(const TableChanges& changes);

 private:
  format::DdlRecord& add(const queries::Object& object, std::string text);
  Description describe(const queries::Object& object) const;
  void add_drops();
  void add_grants(const std::string& json);
  void add_default_privileges();
  queries::Object granted_object(const std::vector<queries::Object>& changed, const List* name) const;

  const SourceCatalog& catalog_;
  queries::Entry entry_;
  std::vector<queries::Object> objects_;
  FoundStatement found_;
  std::vector<Statement> statements_;
};

}  // namespace streams::capture::downstream
