#include "pg/server.h"

#include "apply/mapping/oracle_numbers.h"

namespace streams::apply {

bool is_transactions_fault(const Failure& failure) {
  // XX000 is not listed, since it is what a function's error has when its author chose no code.
  return !failure.is_passing() && !failure.is_among({sqlstate::kGap, "58", "XX001", "XX002"}) &&
         !failure.message.starts_with("damaged batch");
}

void give_oracle_number(Failure& failure) {
  static const std::map<std::string_view, int> numbers{
      {"22001", 12899},  // a string is too long
      {"22003", 1438},   // a number is out of range
      {"22012", 1476},   // division by zero
      {"22P02", 26689},  // a value is not of the column's type
      {"23502", 1400},   // NOT NULL
      {"23503", 2291},   // foreign key
      {"23505", 1},      // uniqueness
      {"23514", 2290},   // CHECK
      {"23P01", 1},      // exclusion
      {"42703", 904},    // no such column
      {"42809", 23606},  // not a table
      {"42883", 6550},   // no such function
      {"42P01", 942},    // no such table
      {"P0001", 20000},  // RAISE
      {"P0002", 1403},   // no data found
      {sqlstate::kInsufficientPrivilege, kInsufficientPrivileges},
      {kOldValuesDifferState, kOldValuesDiffer},
      {kTooManyRowsState, kSeveralRows},
  };
  const auto entry = numbers.find(failure.sqlstate);
  if (failure.oracle_number == 0 && entry != numbers.end()) failure.oracle_number = entry->second;
}

}  // namespace streams::apply
