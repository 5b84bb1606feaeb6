// Errors as C++ values.
//
// Most code cannot call ereport(), since its longjmp skips destructors, and some has no server at all. It throws a
// Failure instead, which keeps all that a server error has. pg/guard.h converts in both directions.
#pragma once

#include <cstdint>
#include <algorithm>
#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace streams {

namespace sqlstate {
inline constexpr std::string_view kConnectionFailure = "08006";
inline constexpr std::string_view kProtocolViolation = "08P01";
inline constexpr std::string_view kFeatureNotSupported = "0A000";
inline constexpr std::string_view kInvalidParameter = "22023";
inline constexpr std::string_view kReadOnly = "25006";
// Ours: an apply's transaction must start again, and will succeed once another has ended.
inline constexpr std::string_view kTryAgain = "40S01";
inline constexpr std::string_view kInsufficientPrivilege = "42501";
inline constexpr std::string_view kInvalidName = "42602";
inline constexpr std::string_view kUndefinedColumn = "42703";
inline constexpr std::string_view kUndefinedObject = "42704";
inline constexpr std::string_view kWrongObjectType = "42809";
inline constexpr std::string_view kUndefinedTable = "42P01";
inline constexpr std::string_view kOutOfMemory = "53200";
inline constexpr std::string_view kConfigurationLimit = "53400";
inline constexpr std::string_view kNotReady = "55000";
inline constexpr std::string_view kObjectInUse = "55006";
// Ours: changes are missing from a stream, and no retry can bring them back.
inline constexpr std::string_view kGap = "55S01";
// Ours: the library does not match the extension's SQL objects.
inline constexpr std::string_view kVersionMismatch = "55S03";
inline constexpr std::string_view kCrash = "57P02";
inline constexpr std::string_view kIoError = "58030";
inline constexpr std::string_view kNoDataFound = "P0002";
inline constexpr std::string_view kInternal = "XX000";
inline constexpr std::string_view kDataCorrupted = "XX001";
}  // namespace sqlstate

// Oracle's number for a missing privilege.
inline constexpr int kInsufficientPrivileges = 1031;

// An error on its way to a user: it becomes a server error, a log line or a process's error_message.
class Failure : public std::exception {
 public:
  Failure(std::string_view state, std::string text, std::string advice = {}, int number = 0)
      : sqlstate(state), message(std::move(text)), hint(std::move(advice)), oracle_number(number) {}

  const char* what() const noexcept override { return message.c_str(); }

  // All of it as one text.
  std::string describe() const;

  // Whether its SQLSTATE is one of these, or of one of these classes.
  bool is_among(std::initializer_list<std::string_view> states) const {
    return std::ranges::any_of(states, [&](std::string_view state) { return sqlstate.starts_with(state); });
  }

  // Whether the same work may succeed later with nothing fixed: a deadlock, a shortage, a lost connection.
  bool is_passing() const;

  std::string sqlstate;
  std::string message;
  std::string detail;
  std::string hint;
  // What was being done, such as "INSERT on table public.orders".
  std::string activity;
  int oracle_number;
};

// A batch that cannot be decoded.
Failure damaged_batch(std::string_view cause);

inline Failure try_again(std::string cause) { return {sqlstate::kTryAgain, std::move(cause), "Try again."}; }

// Missing changes. The hint says how to repair the stream.
Failure gap(std::string_view cause);

}  // namespace streams
