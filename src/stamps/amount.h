#pragma once

#include "pg/guard.h"

namespace streams::stamps {

// A counter's value. It is a numeric, in which the difference of two integers cannot overflow.
struct Amount {
  // Of a column that is an integer or a numeric, or a domain over one. Empty for NULL.
  static std::optional<Amount> of(NullableDatum value, const FormData_pg_attribute& column);
  static NullableDatum as_value(const std::optional<Amount>& amount, const FormData_pg_attribute& column);

  Amount operator+(Amount other) const;
  Amount operator-(Amount other) const;
  bool is_finite() const;

  Datum numeric = 0;
};

}  // namespace streams::stamps
