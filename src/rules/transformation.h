// Declarative transformations. They are worked out once for a table, after which a row's values only change places.
#pragma once

#include "format/lcr.h"

namespace streams::rules {

struct Step {
  // Steps that have one number are taken in this order.
  enum class Kind : std::uint8_t { KeepColumns = 1, DeleteColumn, RenameColumn, AddColumn, RenameTable, RenameSchema };
  enum class Source : std::uint8_t { Constant, Null, ClockSeconds, Clock };

  Kind kind = Kind::KeepColumns;
  // A schema has an empty name.
  format::TableName table{};
  format::TableName new_name{};
  // Those kept; the one deleted or added; or the old name and the new.
  std::vector<std::string> columns{};
  bool changes_old = true;
  bool changes_new = true;
  // Of an added column.
  format::TableName type{};
  Source source = Source::Constant;
  std::string text{};
};

// A table's or a schema's name after the steps.
format::TableName renamed(std::span<const Step> steps, format::TableName name);

// What steps make of one table's changes of one command.
class Reshaping {
 public:
  // Throws if two columns would have one name.
  Reshaping(const format::TableDefinition& table, std::vector<Step> steps, format::Command command);
  Reshaping(const Reshaping&) = delete;
  Reshaping& operator=(const Reshaping&) = delete;

  const format::TableDefinition& definition() const { return definition_; }
  bool reads_clock() const { return reads_clock_; }

  // Points the change's rows into `values`. They borrow from the rows that it had, from this object and from the two
  // texts of the time.
  void apply(format::Change& change, std::vector<format::Value>& values, std::string_view clock_seconds,
             std::string_view clock) const;

 private:
  // Where a value comes from: a column, a step that adds it, or neither if it is not sent.
  struct Origin {
    bool operator==(const Origin&) const = default;

    int column = -1;
    const Step* step = nullptr;
  };
  struct Entry {
    format::Column column;
    Origin origin;
  };
  using Entries = std::vector<Entry>;

  static void take(const Step& step, Entries& entries);
  void join(const Entries& old_entries, const Entries& new_entries, format::Command command);

  std::vector<Step> steps_;
  format::TableDefinition definition_;
  std::vector<Origin> old_origins_;
  std::vector<Origin> new_origins_;
  // Whether an update that kept its key needs an old row all the same, since the new one no longer holds that key.
  bool parts_key_ = false;
  bool reads_clock_ = false;
};

}  // namespace streams::rules
