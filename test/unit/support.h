// What the unit tests share: seeded choices, expected failures, and changes that own their rows.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "base/failure.h"
#include "format/lcr.h"
#include "base/text.h"

namespace streams::format {

// Avoids the standard distributions, so that a seed replays the same with any library.
class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }
  bool one_in(std::size_t count) { return below(count) == 0; }

  // Up to 2 MB of arbitrary bytes, which last as long as the process.
  std::string_view bytes(std::size_t count) {
    static const std::string kNoise = [] {
      std::string noise(std::size_t{2} << 20U, '\0');
      std::minstd_rand engine;
      for (char& byte : noise) byte = static_cast<char>(engine() >> 8U);
      return noise;
    }();
    return std::string_view(kNoise).substr(below(kNoise.size() - count), count);
  }

 private:
  std::mt19937 engine_;
};

// The Failure that the action throws, or one with the message "accepted" and no SQLSTATE.
template <typename Action>
Failure failure_of(Action action) {
  try {
    action();
  } catch (const Failure& failure) {
    return failure;
  }
  return {"", "accepted"};
}

// Its first column is the key.
inline std::shared_ptr<const Table> make_table(const std::string& name, std::size_t column_count) {
  TableDefinition table;
  table.lineage = {{"public", name}};
  table.encoding = "UTF8";
  for (std::size_t i = 0; i < column_count; ++i) {
    table.columns.push_back({.name = cat("c", i), .type = {"pg_catalog", "text"}, .is_key = i == 0});
  }
  return Table::create(std::move(table));
}

struct OwnedChange {
  Change borrow() { return {command, table, scn, tag, old_row, new_row}; }

  Command command = Command::Insert;
  const Table* table = nullptr;
  Scn scn = kNoScn;
  std::string_view tag{};
  std::vector<Value> old_row{};
  std::vector<Value> new_row{};
};

inline constexpr Value kNotSent{};
inline constexpr Value kNull{.state = Value::State::Null};
inline constexpr Value kUnchanged{.state = Value::State::Unchanged};

}  // namespace streams::format
