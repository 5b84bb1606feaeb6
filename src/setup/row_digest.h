// Finds the rows in which two tables differ, without sending the others. It needs no key.
//
// Each end hashes every row as it would travel, and sums the hashes in buckets. The source sends only the rows of the
// buckets whose sums differ. The destination keeps those of its rows that it finds among them. Rows that are equal but
// travel differently, as with another type of column, only count as different.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/lcr.h"

namespace streams::setup {

// What the ends must agree on.
struct DigestTerms {
  static DigestTerms decode(std::string_view bytes);
  std::string encode() const;

  std::size_t bucket_of(std::uint64_t hash) const { return hash % differs.size(); }
  bool is_in_doubt(std::uint64_t hash) const { return differs[bucket_of(hash)]; }

  std::uint64_t seed = 0;
  // Of the source's rows. With none, no row of the destination is kept.
  std::vector<std::string> columns{};
  // For each bucket.
  std::vector<bool> differs{true};
  std::uint64_t sent_rows = 0;
};

// Hashes one table's rows. The order of its columns does not matter.
class RowHasher {
 public:
  // With `columns`, only those count.
  RowHasher(const format::TableDefinition& table, std::uint64_t seed,
            const std::vector<std::string>* columns = nullptr);

  std::uint64_t hash(std::span<const format::Value> row) const;

 private:
  // Each column's place in the row, and its seed.
  std::vector<std::pair<std::size_t, std::uint64_t>> columns_;
};

// The hashes of changes of any table.
class ChangeHasher {
 public:
  explicit ChangeHasher(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t hash(const format::Change& change);

 private:
  std::uint64_t seed_;
  std::uint32_t table_id_ = 0;
  std::optional<RowHasher> hasher_;
};

class BucketSums {
 public:
  explicit BucketSums(const DigestTerms& terms) : sums_(terms.differs.size()) {}

  void add(std::uint64_t hash);
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(sums_.data()), sums_.size() * sizeof sums_[0]};
  }
  // All differ if `other` has another length.
  std::vector<bool> differences_from(std::string_view other) const;

 private:
  std::vector<std::uint64_t> sums_;
};

// The source's half: a first reading sums the rows, and a second chooses those to send.
class SourceDigest {
 public:
  SourceDigest(std::uint64_t seed, std::int64_t pages);

  // Whether the row is to be sent. None is in the first reading.
  bool take(const format::Change& change);
  // Ends the first reading. Returns whether a second is needed.
  bool compare(std::string_view destination_sums);

  const DigestTerms& terms() const { return terms_; }

 private:
  DigestTerms terms_;
  ChangeHasher hasher_;
  // Only during the first reading, since thousands of tables may be waiting for theirs.
  std::optional<BucketSums> sums_;
  bool is_compared_ = false;
};

}  // namespace streams::setup
