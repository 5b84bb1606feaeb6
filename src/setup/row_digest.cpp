#include "pg/server.h"

#include "setup/row_digest.h"

extern "C" {
#include "common/hashfn.h"
}

#include "base/text.h"
#include "format/wire.h"

namespace streams::setup {
namespace {

// Two buckets for each page cost 0.2% of the table's size, and a row that differs brings some dozens with it.
constexpr std::int64_t kBucketsPerPage = 2;
constexpr std::int64_t kMostBuckets = 1 << 20;

std::uint64_t hash_of(std::string_view bytes, std::uint64_t seed) {
  return hash_bytes_extended(reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size()),
                             seed);
}

// Without it, two rows that swap a value would have the same sum.
std::uint64_t scrambled(std::uint64_t number) {
  for (const std::uint64_t odd : {0x9E3779B97F4A7C15U, 0xD6E8FEB86659FD93U}) number = (number ^ number >> 32U) * odd;
  return number ^ number >> 32U;
}

}  // namespace

std::string DigestTerms::encode() const {
  std::string out;
  format::append_fixed(out, seed);
  format::append_fixed(out, sent_rows);
  format::append_varint(out, columns.size());
  for (const std::string& column : columns) format::append_counted(out, column);
  format::append_varint(out, differs.size());
  const std::size_t first = out.size();
  out.resize(first + (differs.size() + 7) / 8);
  for (std::size_t i = 0; i < differs.size(); ++i)
    out[first + i / 8] = static_cast<char>(out[first + i / 8] | (differs[i] ? 1 << i % 8 : 0));
  return out;
}

DigestTerms DigestTerms::decode(std::string_view bytes) {
  format::WireReader in(bytes);
  DigestTerms terms{.seed = in.fixed<std::uint64_t>()};
  terms.sent_rows = in.fixed<std::uint64_t>();
  for (std::uint32_t left = in.varint(); left > 0; --left) terms.columns.emplace_back(in.counted());
  const std::size_t buckets = in.varint();
  if (buckets == 0 || buckets > kMostBuckets) throw damaged_batch("a digest has the wrong number of buckets");
  const std::string_view bits = in.bytes((buckets + 7) / 8);
  terms.differs.resize(buckets);
  for (std::size_t i = 0; i < buckets; ++i) terms.differs[i] = (bits[i / 8] & 1 << i % 8) != 0;
  return terms;
}

RowHasher::RowHasher(const format::TableDefinition& table, std::uint64_t seed,
                     const std::vector<std::string>* columns) {
  for (std::size_t place = 0; place < table.columns.size(); ++place) {
    const format::Column& column = table.columns[place];
    if (columns != nullptr && std::ranges::count(*columns, column.name) == 0) continue;
    // Equal bytes are equal values only under all of these.
    const std::string meaning = cat(column.name, "\n", column.type, "\n", table.encoding,
                                    column.is_binary ? " b " : " t ", static_cast<int>(column.money_digits));
    columns_.emplace_back(place, hash_of(meaning, seed));
  }
}

std::uint64_t RowHasher::hash(std::span<const format::Value> row) const {
  // Not zero, which would vanish in a bucket's sum.
  std::uint64_t sum = 1;
  for (const auto& [place, seed] : columns_) {
    const format::Value& value = row[place];
    sum += value.state == format::Value::State::Present ? hash_of(value.bytes(), seed) : seed;
  }
  return scrambled(sum);
}

std::uint64_t ChangeHasher::hash(const format::Change& change) {
  if (change.new_row.size() != change.table->columns.size()) throw damaged_batch("a copied row is no insert");
  if (std::exchange(table_id_, change.table->id()) != table_id_ || !hasher_) hasher_.emplace(*change.table, seed_);
  return hasher_->hash(change.new_row);
}

void BucketSums::add(std::uint64_t hash) { sums_[hash % sums_.size()] += scrambled(hash); }

std::vector<bool> BucketSums::differences_from(std::string_view other) const {
  std::vector<bool> differs(sums_.size(), true);
  if (other.size() != bytes().size()) return differs;
  format::WireReader in(other);
  for (std::size_t i = 0; i < sums_.size(); ++i) differs[i] = in.fixed<std::uint64_t>() != sums_[i];
  return differs;
}

SourceDigest::SourceDigest(std::uint64_t seed, std::int64_t pages)
    : terms_{.seed = seed,
             .differs = std::vector<bool>(std::clamp<std::int64_t>(kBucketsPerPage * pages, 1, kMostBuckets))},
      hasher_(seed) {}

bool SourceDigest::take(const format::Change& change) {
  const std::uint64_t hash = hasher_.hash(change);
  if (is_compared_) {
    terms_.sent_rows += terms_.is_in_doubt(hash) ? 1 : 0;
    return terms_.is_in_doubt(hash);
  }
  if (terms_.columns.empty()) {
    for (const format::Column& column : change.table->columns) terms_.columns.push_back(column.name);
  }
  if (!sums_) sums_.emplace(terms_);
  sums_->add(hash);
  return false;
}

bool SourceDigest::compare(std::string_view destination_sums) {
  is_compared_ = true;
  if (destination_sums.empty()) terms_.columns.clear();
  terms_.differs = std::exchange(sums_, std::nullopt)
                       .value_or(BucketSums(terms_))
                       .differences_from(terms_.columns.empty() ? "" : destination_sums);
  return std::ranges::count(terms_.differs, true) > 0;
}

}  // namespace streams::setup
