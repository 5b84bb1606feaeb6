// A column's values on their way over a link. They travel as the elements of binary arrays, and never as SQL.
//
// A value of the column's own built-in type goes as it came. Any other goes as text, which the far end reads. If the
// types differ it is converted here first, by the local apply's reader, so that the same values are refused.
#pragma once

#include "pg/server.h"

#include "apply/mapping/value_reader.h"
#include "apply/remote/queries.h"
#include "link/joined_transaction.h"

namespace streams::apply::remote {

// An array of one dimension, in its binary form.
class ArrayParameter {
 public:
  explicit ArrayParameter(Oid element_type);

  void add(std::optional<std::string_view> element);
  std::string_view finish();

 private:
  std::string bytes_;
  std::uint32_t count_ = 0;
};

class FarColumn : public queries::ColumnFacts {
 public:
  // `lasting` is the memory for what outlives the call.
  FarColumn(queries::ColumnFacts facts, const format::Table& source, const link::JoinedTransaction& far,
            MemoryContext lasting);

  std::size_t source() const { return place - 1; }
  // Whether its values go as they came.
  bool is_direct() const { return element_type_ != TEXTOID || is_text_direct_; }
  bool is_lossless() const { return is_direct() && !is_domain && refusal_.empty(); }
  Oid element_type() const { return element_type_; }

  // The SQL for an array parameter, and for one of its elements as a value of the column.
  std::string parameter(std::size_t number) const;
  std::string value_of(std::string_view element) const;

  // A value that is to be written must not be rounded. Returns its size. Allocates in the current memory context.
  std::size_t add(const format::Value& value, bool is_written, ArrayParameter& array);

 private:
  void check_money(const format::Column& sent, int far_digits);
  void check_meaning(const format::Value& value) const;

  int encoding_;
  Oid element_type_ = TEXTOID;
  bool is_text_direct_ = false;
  // For one that is not direct: what reads the source's value, and as which type.
  ValueReader reader_;
  Oid read_type_ = TEXTOID;
  // Why no value but NULL can be written.
  std::string refusal_;
  bool refuses_extreme_intervals_ = false;
};

}  // namespace streams::apply::remote
