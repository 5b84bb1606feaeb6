#pragma once

#include "format/lcr.h"
#include "pg/guard.h"
#include "values/domain_checks.h"
#include "values/meaning.h"

namespace streams::apply {

// Makes datums for one column from the values of its namesake at the source. Types that differ convert through text.
// Use all of this inside pg::call.
class ValueReader {
 public:
  // `lasting` is the memory for what outlives the call.
  void initialize(const format::Column& source, int source_encoding, const FormData_pg_attribute& column,
                  MemoryContext lasting);

  // Allocates in the current memory context. The client encoding must be the source's.
  Datum read_unchecked(const format::Value& value, bool* is_null);

  // Checks a value that is to be written against the column's domains, which is the table's own code.
  bool has_checks() const { return has_checks_; }
  void check(Datum datum, bool is_null) { domains_.check(datum, is_null, type_, lasting_); }

  Datum read(const format::Value& value, bool* is_null) {
    const Datum datum = read_unchecked(value, is_null);
    if (has_checks_) check(datum, *is_null);
    return datum;
  }

  // For a value that is to be written, and the datum that was read from it.
  bool may_round() const { return OidIsValid(exact_type_); }
  void refuse_if_rounded(const format::Value& value, Datum datum);

  // Whether two of the column's values are stored alike.
  bool is_same(NullableDatum one, NullableDatum other) const;

  // Whether the column takes every value that the source's can have.
  bool is_lossless() const { return is_lossless_; }

  // Whether reading or checking may run a user's code. The input of a range checks its subtype's domain.
  bool may_run_checks() const { return route_ == Route::Text || route_ == Route::BinaryThenText || has_checks_; }

 private:
  enum class Route : std::uint8_t { Number, Timestamp, String, Binary, BinaryThenText, Text };

  Datum read_string(const format::Value& value);
  Datum receive(const format::Value& value, std::int32_t modifier);

  Route route_ = Route::Text;
  bool is_lossless_ = false;
  bool is_bytea_ = false;
  bool has_checks_ = false;
  bool is_by_value_ = false;
  Oid exact_type_ = InvalidOid;
  NameData column_name_{};
  int length_ = 0;
  int encoding_ = 0;
  std::int32_t modifier_ = -1;
  FmgrInfo receive_{};
  Oid receive_argument_ = InvalidOid;
  FmgrInfo output_{};
  FmgrInfo input_{};
  Oid source_type_ = InvalidOid;
  Oid type_ = InvalidOid;
  Oid base_type_ = InvalidOid;
  values::DomainChecks domains_;
  values::MeaningCheck meaning_;
  MemoryContext lasting_ = nullptr;
};

}  // namespace streams::apply
