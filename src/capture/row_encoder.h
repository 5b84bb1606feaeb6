#pragma once

#include "core/lcr.h"
#include "pg/memory.h"
#include "pg/types.h"

namespace streams::capture {

// Turns one table's tuples into rows of values.
class RowEncoder {
 public:
  enum class Columns { All, Key };

  // Also fills in the definition's columns and what it says of the key.
  RowEncoder(Relation table, core::TableDefinition& definition);

  // The values point into the tuple and the current memory context. Call it inside pg::call.
  std::span<core::Value> encode(HeapTuple tuple, TupleDesc shape, Columns which);

 private:
  struct Column {
    int attribute;
    int length;
    bool is_key;
    pg::WireForm form;
    FmgrInfo function;
  };

  static core::Value encode_value(Column& column, Datum datum, std::uint64_t* scratch);

  pg::Arena memory_;
  std::vector<Column> columns_;
};

}  // namespace streams::capture
