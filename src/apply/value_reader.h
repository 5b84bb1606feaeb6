#pragma once

#include "core/lcr.h"
#include "pg/guard.h"

namespace streams::apply {

// Makes datums for one column from the values of its namesake at the source. Types that differ convert through text,
// which refuses what would not fit rather than rounding it. Use all of this inside pg::call.
class ValueReader {
 public:
  // `lasting` is the memory for what outlives the call.
  void initialize(const core::Column& source, int source_encoding, const FormData_pg_attribute& column,
                  MemoryContext lasting);

  // Allocates in the current memory context. The client encoding must be the source's.
  Datum read(const core::Value& value, bool* is_null);

  // Whether the column takes every value that the source's can have.
  bool is_lossless() const { return is_lossless_; }

  // Whether reading may run a domain's check, also one inside an array or a composite.
  bool may_run_checks() const {
    return route_ == Route::Text || route_ == Route::BinaryThenText || OidIsValid(domain_);
  }

 private:
  enum class Route : std::uint8_t { Number, String, Binary, BinaryThenText, Text };

  Datum read_string(const core::Value& value);
  Datum receive(const core::Value& value, std::int32_t modifier);

  Route route_ = Route::Text;
  bool is_lossless_ = false;
  bool is_bytea_ = false;
  int length_ = 0;
  int encoding_ = 0;
  std::int32_t modifier_ = -1;
  FmgrInfo receive_{};
  Oid receive_argument_ = InvalidOid;
  FmgrInfo output_{};
  FmgrInfo input_{};
  Oid input_argument_ = InvalidOid;
  Oid domain_ = InvalidOid;
  void* domain_state_ = nullptr;
  MemoryContext lasting_ = nullptr;
};

}  // namespace streams::apply
