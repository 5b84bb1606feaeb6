#pragma once

#include "format/lcr.h"
#include "pg/memory.h"
#include "pg/types.h"

namespace streams::capture {

// Turns one table's tuples into rows of values.
class RowEncoder {
 public:
  enum class Columns { All, Key };

  // Also fills in the definition's columns and what it says of the key.
  RowEncoder(Relation table, format::TableDefinition& definition);

  // The values point into the tuple and the current memory context. Call it inside pg::call.
  std::span<format::Value> encode(HeapTuple tuple, Columns which);

  // Whether encode() may look a type up, and so needs a transaction.
  bool reads_catalog() const { return reads_catalog_; }

 private:
  struct Column {
    int attribute;
    Oid type;
    int length;
    bool is_key;
    pg::WireForm form;
    FmgrInfo function;
  };

  static format::Value encode_value(Column& column, Datum datum, std::uint64_t* scratch);

  pg::Arena memory_;
  std::vector<Column> columns_;
  TupleDesc shape_;
  bool reads_catalog_ = false;
};

}  // namespace streams::capture
