#pragma once

#include "lcr/to_sql.h"

namespace streams::lcr {

// A change with all that it points at.
struct OwnedChange {
  format::Change change;
  std::shared_ptr<const format::Table> table;
  std::vector<format::Value> values;
  std::deque<std::string> texts;
};

// Makes changes of the streams.lcr values that users' functions give. Their values are all text.
class SqlReader {
 public:
  // `original` is the change that the LCR was made from, if any, and `shown` the name that it was given: the table
  // keeps its lineage and its key as far as the names still agree. Otherwise the old values are the key.
  std::unique_ptr<OwnedChange> read(Datum lcr, const format::Change* original = nullptr,
                                    const format::TableName* shown = nullptr);

  // Equal descriptions are one Table, so that caches by its id work.
  std::shared_ptr<const format::Table> share(const format::TableDefinition& definition);

  std::size_t name_count() const { return tables_.size(); }

 private:
  std::map<format::TableName, std::vector<std::shared_ptr<const format::Table>>> tables_;
};

}  // namespace streams::lcr
