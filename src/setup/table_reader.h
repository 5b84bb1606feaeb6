#pragma once

#include <numeric>

#include "setup/route_filter.h"

namespace streams::setup {

// Reads a table's rows in a copy's snapshot, range by range, as inserts. It holds a lock only while it reads a range.
class TableReader {
 public:
  enum class Outcome { Read, Locked, Changed };

  TableReader() = default;
  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;
  virtual ~TableReader() = default;

  // Packs the next range. Changed means that the snapshot can no longer read the table. Call it between transactions.
  // With a digest, it packs only the rows that the digest takes.
  virtual Outcome read(const Route& route, SourceDigest* digest, std::string& pack) = 0;
  // Gives up whatever it has begun to read ahead.
  virtual void stop() {}
  void rewind() { leaf_ = 0; }

  // Whether it has one leaf, with few pages.
  bool is_small() const { return leaf_pages_.size() == 1 && leaf_pages_.front() <= kSmallTablePages; }
  bool is_at_end() const { return leaf_ == leaf_pages_.size(); }
  std::int64_t rows() const { return rows_; }
  std::int64_t pages_read() const { return pages_before(leaf_) + page_; }
  // An estimate, until each partition has been reached.
  std::int64_t pages() const { return pages_before(leaf_pages_.size()); }

 protected:
  static constexpr std::size_t kRangeBytes = std::size_t{2} << 20U;

  // A table's leaves are itself, or its partitions that hold rows.
  std::vector<std::int64_t> leaf_pages_;
  // How far it has come.
  std::size_t leaf_ = 0;
  std::int64_t page_ = 0;
  std::int64_t rows_ = 0;

 private:
  static constexpr std::int64_t kSmallTablePages = 16;

  std::int64_t pages_before(std::size_t leaf) const {
    const auto earlier = std::span(leaf_pages_).first(leaf);
    return std::reduce(earlier.begin(), earlier.end());
  }
};

}  // namespace streams::setup
