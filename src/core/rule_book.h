// Which changes a process takes: those that no negative rule matches and some positive rule does.
#pragma once

#include <map>
#include <optional>

#include "core/lcr.h"

namespace streams::core {

struct Rule {
  bool holds_at(Scn scn) const { return valid_from <= scn && scn < valid_until; }

  std::string name;
  bool is_negative = false;
  // An empty name matches every table of the schema, and an empty schema every table.
  TableName table;
  bool includes_tagged = false;
  // Empty for any.
  std::string source_database;
  // Only a capture's rules are limited in time.
  Scn valid_from = kNoScn;
  Scn valid_until = kEndlessScn;
};

// The rules that bear on one table, so that no name is compared for a row.
class TableRules {
 public:
  // `at` is the position of the transaction's first change.
  bool passes(bool is_tagged, Scn at = kNoScn) const;
  bool passes_all() const { return passes(false) && passes(true); }
  bool passes_none_ever() const;

  // The start of the newest unbroken stretch of WAL in which untagged changes pass.
  Scn passing_since() const;

 private:
  friend class RuleBook;
  std::vector<const Rule*> rules_;
};

class RuleBook {
 public:
  RuleBook() = default;
  explicit RuleBook(std::vector<Rule> rules);

  // A rule may name any table of the lineage. The result is valid while this book is.
  TableRules for_table(std::span<const TableName> lineage, std::string_view source_database) const;

  // Whether every change passes, whatever its table.
  bool passes_everything() const;

  // Whether any rule can choose a tagged change.
  bool may_take_tagged() const;

  // Whether any rule began or ended after `from`, up to `to`.
  bool changes_between(Scn from, Scn to) const;

 private:
  std::multimap<TableName, Rule> rules_;
  std::vector<Scn> change_points_;
};

}  // namespace streams::core
