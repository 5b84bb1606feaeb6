// How the rows of a source table map onto a table at the far end of a link.
//
// Nothing tells this end of DDL there. So a description has a digest of the table's catalog rows, which the writer has
// checked in each transaction that relies on it.
#pragma once

#include "pg/server.h"

#include "apply/mapping/shortcuts.h"
#include "apply/remote/far_column.h"
#include "apply/settings/apply_context.h"
#include "pg/memory.h"
#include "apply/remote/shape.h"

namespace streams::apply::remote {

class FarTable {
 public:
  // From this process's cache, or else from the far end, where no answer may be outstanding: `before_asking` sees to
  // that.
  static std::shared_ptr<FarTable> of(const ApplyContext& context, const format::Table& source,
                                      std::span<const format::TableName> names,
                                      const std::function<void()>& before_asking);
  static void forget_all();

  FarTable(const ApplyContext& context, const format::Table& source, std::span<const format::TableName> names);

  queries::TableFacts facts;
  format::TableName name;
  std::string quoted_name;
  // Those that the source has too.
  std::deque<FarColumn> columns;
  Shortcuts shortcuts;
  // Whether the key is all that the source's row has. Rows that share it are then interchangeable.
  bool is_key_whole_row;
  // What the rows of the source's partition meet, if other partitions may have the same keys.
  std::string partition_condition;
  // Whether they may, and nothing tells them apart.
  bool is_partition_unknown = false;
  // Whether it has a deferrable unique or exclusion constraint that the server leaves unchecked.
  bool needs_recheck = false;
  // Of the statements that have been needed lately.
  std::map<Shape, std::string> texts;

 private:
  void find_partition(const format::Table& source);

  pg::Arena memory_;
};

std::string quoted_name_of(const format::TableName& name);
// How many levels above the source's table the one with that name is; zero if it is none of the lineage.
std::size_t level_of(const format::TableName& name, std::span<const format::TableName> lineage);

}  // namespace streams::apply::remote
