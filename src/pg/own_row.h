#pragma once

#include "pg/datum.h"

namespace streams::pg {

// A row of a table in streams_catalog, as of now, reached without SQL. It is for the few that every applied transaction
// needs: planning and starting a statement would take longer than applying a lone change. No privilege is checked and
// no trigger fires.
class OwnRow {
 public:
  struct Field {
    const char* column;
    Argument value;
  };

  // Finds the first row that has these values in the index's leading columns, which are integers.
  OwnRow(const char* table, const char* index, std::initializer_list<Field> key);

  bool exists() const { return exists_; }

  template <typename Column>
  Column get(const char* column) const {
    bool is_null = false;
    const Datum datum = call([&] { return slot_getattr(row_, number_of(column), &is_null); });
    Column value{};
    if (!is_null) read_datum(datum, TupleDescAttr(row_->tts_tupleDescriptor, number_of(column) - 1)->atttypid, value);
    return value;
  }

  // A NULL leaves its column as it is. Returns false if another transaction has changed the row meanwhile.
  bool update(std::initializer_list<Field> fields);

  // Unless the transaction aborts.
  void close();

 private:
  AttrNumber number_of(const char* column) const;

  Relation table_ = nullptr;
  TupleTableSlot* row_ = nullptr;
  bool exists_ = false;
};

}  // namespace streams::pg
