#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

namespace streams {

// A place in the source's WAL. A transaction's SCN is the end of its commit record.
enum class Scn : std::uint64_t {};

// A place in this server's WAL, used to tell what is durable here. It never mixes with an Scn.
enum class LocalLsn : std::uint64_t {};

inline constexpr Scn kNoScn{0};
inline constexpr Scn kEndlessScn{std::numeric_limits<std::uint64_t>::max()};

constexpr std::uint64_t raw(Scn scn) { return static_cast<std::uint64_t>(scn); }
constexpr std::uint64_t raw(LocalLsn lsn) { return static_cast<std::uint64_t>(lsn); }

// The text form is pg_lsn's.
void append_text(std::string& out, Scn scn);
Scn parse_scn(std::string_view text);

}  // namespace streams
