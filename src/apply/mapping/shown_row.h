#pragma once

#include "pg/guard.h"

namespace streams::apply {

// Some columns of a row, for a person to read. Long values are cut short.
class ShownRow {
 public:
  void add(const FormData_pg_attribute& column, NullableDatum value);

  // (a, b)=(1, 2)
  std::string as_key() const;
  // An object of strings and nulls, as in streams.lcr.
  std::string as_json() const;

 private:
  std::vector<std::pair<std::string, std::optional<std::string>>> columns_;
};

}  // namespace streams::apply
