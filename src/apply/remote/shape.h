#pragma once

#include "format/lcr.h"

namespace streams::apply::remote {

// All that decides a statement's text. Changes of one shape can share a statement.
struct Shape {
  // What is done with a column. Its old value comes before its new one among the parameters.
  enum Use : std::uint8_t {
    kFinds = 1U << 0U,
    kFindsNull = 1U << 1U,
    kCompared = 1U << 2U,
    kSet = 1U << 3U,
    // It is GENERATED ALWAYS, and must have its new value already.
    kKept = 1U << 4U,
  };
  static bool takes_old(std::uint8_t use) { return (use & (kFinds | kCompared)) != 0; }
  static bool takes_new(std::uint8_t use) { return (use & (kSet | kKept)) != 0; }

  auto operator<=>(const Shape&) const = default;

  format::Command command = format::Command::Insert;
  bool is_single = false;
  // Whether a second row with the key is looked for.
  bool counts_rows = false;
  // What a foreign key may have done to the row already: see cascades.h.
  bool may_be_gone = false;
  bool may_be_updated = false;
  // For each of the table's columns.
  std::vector<std::uint8_t> uses;
};

}  // namespace streams::apply::remote
