#pragma once

#include <deque>

#include "capture/downstream/source_catalog.h"
#include "setup/downstream_snapshot.h"

namespace streams::setup {

// Reads a table of a downstream capture's source with COPY. Each range of pages is a short transaction there, and the
// next few are read meanwhile, over connections of their own.
class DownstreamReader final : public TableReader {
 public:
  // `tree` is an item of queries::source_trees.
  DownstreamReader(DownstreamSnapshot& snapshot, const std::string& tree);

  Outcome read(const Route& route, SourceDigest* digest, std::string& pack) override;
  void stop() override { ranges_.clear(); }

 private:
  struct Leaf {
    queries::SourceLeaf source;
    std::shared_ptr<const format::Table> description;
  };
  struct Range {
    DownstreamSnapshot::Connection connection;
    std::size_t leaf;
    std::int64_t end_page;
    bool is_checked = false;
  };

  void start_ranges();
  // Empty if the table has changed.
  std::optional<std::string> pack_rows(const Route& route, SourceDigest* digest);
  void end_range();

  DownstreamSnapshot& snapshot_;
  std::vector<Leaf> leaves_;
  std::deque<Range> ranges_;
};

}  // namespace streams::setup
