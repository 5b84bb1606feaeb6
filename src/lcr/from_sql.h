#pragma once

#include "lcr/to_sql.h"

namespace streams::lcr {

// A change with all that it points at.
struct OwnedChange {
  core::Change change;
  std::shared_ptr<const core::Table> table;
  std::vector<core::Value> values;
  std::deque<std::string> texts;
};

// Makes changes of the streams.lcr values that users' functions give. Their values are all text.
class SqlReader {
 public:
  // `original` is the change that the LCR was made from, if any, and `shown` the name that it was given: the table
  // keeps its lineage and its key as far as the names still agree. Otherwise the old values are the key.
  std::unique_ptr<OwnedChange> read(Datum lcr, const core::Change* original = nullptr,
                                    const core::TableName* shown = nullptr);

  // Equal descriptions are one Table, so that caches by its id work.
  std::shared_ptr<const core::Table> share(const core::TableDefinition& definition);

  std::size_t name_count() const { return tables_.size(); }

 private:
  std::map<core::TableName, std::vector<std::shared_ptr<const core::Table>>> tables_;
};

}  // namespace streams::lcr
