#pragma once

#include "apply/transaction/applier.h"
#include "apply/parallel/dependencies.h"

namespace streams::apply {

// What a group's steps touch at this database.
class RowClaims {
 public:
  // Whether a server may plan the section: it has nothing but changes to rows.
  static bool has_only_rows(const Section& section);

  // Throws GivenUp if a step runs code that may read any row.
  RowClaims(Applier& applier, const ApplyContext& context, std::span<const Applier::Step> steps);

  // It has a claim for each step that has a change.
  const Footprint& footprint() const { return footprint_; }

  // Whether a constraint may make its rows depend on an earlier group's in a way that their keys do not show.
  bool has_unkeyed_dependencies() const { return has_unkeyed_dependencies_; }

 private:
  // How one source table's changes name their rows.
  struct Keying {
    std::uint32_t table = 0;
    // With no columns, rows cannot be told apart.
    format::RowKey key;
    // Whether all the table's changes must keep their order, even inserts.
    bool claims_whole_table = false;
  };

  Keying keying_of(const Target& target, const ApplyContext& context);
  static Claim claim_of(const format::Change& change, const Keying& keying);

  Footprint footprint_;
  std::unordered_map<Oid, std::uint32_t> table_indexes_;
  bool has_unkeyed_dependencies_ = false;
};

}  // namespace streams::apply
