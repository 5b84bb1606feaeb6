// Oracle's numbers for the ways in which a change can fail.
#pragma once

#include "pg/guard.h"

namespace streams::apply {

inline constexpr int kSeveralRows = 1422;
inline constexpr int kNoInstantiationScn = 26687;
inline constexpr int kMissingKey = 26688;
inline constexpr int kUnknownColumn = 26697;
inline constexpr int kOldValuesDiffer = 26786;
inline constexpr int kMissingRow = 26787;

// The SQLSTATEs of kSeveralRows and kOldValuesDiffer. The second is ours.
inline constexpr std::string_view kTooManyRowsState = "P0003";
inline constexpr std::string_view kOldValuesDifferState = "23S01";

// Whether the failure is the fault of the transaction being applied. One that may pass is not, nor is a fault of the
// stream or the server, which the next transaction would meet too.
bool is_transactions_fault(const Failure& failure);

// Numbers a failure that the server raised, by its SQLSTATE, if a number corresponds.
void give_oracle_number(Failure& failure);

}  // namespace streams::apply
