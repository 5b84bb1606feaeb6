#pragma once

#include "apply/transaction/applier.h"
#include "apply/parallel/dependencies.h"

namespace streams::parallel {

// What a group's steps touch at this database.
class Survey {
 public:
  // Whether a server may plan the section: it has nothing but changes to rows.
  static bool has_only_rows(const apply::Section& section);

  // Throws GivenUp if a step runs code that may read any row.
  Survey(apply::Applier& applier, const apply::ApplyContext& context, std::span<const apply::Applier::Step> steps);

  // It has a claim for each step that has a change.
  const core::Footprint& footprint() const { return footprint_; }

  // Whether a constraint may tie its rows to an earlier group's in a way that keys do not show.
  bool has_hidden_ties() const { return has_hidden_ties_; }

 private:
  // How one source table's changes name their rows.
  struct Keying {
    std::uint32_t table = 0;
    // The source's columns. With none, rows cannot be told apart.
    std::vector<int> columns;
    // Whether not even inserts may pass each other.
    bool is_one_row = false;
  };

  Keying keying_of(const core::Table& source, const apply::Target& target, const apply::ApplyContext& context);
  static core::Claim claim_of(const core::Change& change, const Keying& keying);

  core::Footprint footprint_;
  std::unordered_map<Oid, std::uint32_t> table_indexes_;
  bool has_hidden_ties_ = false;
};

}  // namespace streams::parallel
