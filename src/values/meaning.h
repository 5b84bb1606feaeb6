// Values whose bits can mean one thing at the source and another here. They are refused.
//
// A money is a count of the smallest unit, whose size lc_monetary sets. The greatest and the least interval are
// infinite since PostgreSQL 17, and finite before.
#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::values {

// At the source: says what they mean there, for a column of the type.
void describe_meaning(Oid type, format::Column& column);

// At the destination, for one column. Use all of this inside pg::call.
class MeaningCheck {
 public:
  MeaningCheck() = default;
  MeaningCheck(const format::Column& source, const FormData_pg_attribute& column);

  // For a value that is not NULL, as the type that it was sent in and as the column's.
  void check_sent(Datum value, Oid type) const {
    if (may_hold_intervals_) check_intervals(value, type);
  }
  void check(Datum value, Oid type) {
    check_sent(value, type);
    if (money_digits_ >= 0) check_money(value, type);
  }

 private:
  void check_money(Datum value, Oid type);
  void check_digits(bool is_money_here);
  void check_intervals(Datum value, Oid type) const;

  NameData column_name_{};
  // Whether it may hold some, and the two ends differ about the infinite ones.
  bool may_hold_intervals_ = false;
  bool is_money_at_source_ = false;
  // The source's. Negative once there is nothing to check.
  int money_digits_ = -1;
};

}  // namespace streams::values
