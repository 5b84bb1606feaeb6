// The names of queues, processes, rules, links and databases, as users type them.
//
// Only ASCII letters are folded, so that a name means the same in every database, whatever its locale. Tables and
// schemas follow PostgreSQL's rules instead, and are parsed by the server.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace streams {

// The server's own limit, since a link is a foreign server and is usually named after a database.
inline constexpr std::size_t kMaxNameBytes = 63;

// A name in upper case, without quotes or the spaces around its dots. Parsing the result again gives the same name.
// Blank text is no name; anything malformed throws a Failure.
std::optional<std::string> parse_streams_name(std::string_view text);

struct QualifiedName {
  bool operator==(const QualifiedName&) const = default;

  // A role, so its letter case is kept.
  std::optional<std::string> owner;
  std::string name;
  std::optional<std::string> link;
};

// Parses [owner.]name[@link]. Blank text is no name; anything malformed throws a Failure.
std::optional<QualifiedName> parse_qualified_name(std::string_view text);

}  // namespace streams
