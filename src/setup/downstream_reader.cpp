#include "pg/server.h"

#include "setup/downstream_reader.h"

#include "format/pgoutput.h"
#include "pg/query.h"

namespace streams::setup {
namespace {

using capture::downstream::SourceCatalog;

// Its rows about fit in the sockets' buffers, so the source can read it while we are busy with another.
constexpr std::int64_t kCopiedPages = 512;
// An older server scans the whole table for any range.
constexpr int kFirstWithRangeScans = 14;

// The forms are a local capture's, so that a repair finds equal rows equal.
format::Column column_of(const queries::SourceColumn& source, const capture::downstream::SourceMeaning& meaning) {
  format::Column column{source.name, {source.type_schema, source.type_name}, source.type_modifier};
  column.is_binary = capture::downstream::has_binary_form(column.type);
  column.is_generated = source.is_generated;
  meaning.describe(column);
  return column;
}

}  // namespace

DownstreamReader::DownstreamReader(DownstreamSnapshot& snapshot, const std::string& tree) : snapshot_(snapshot) {
  const SourceCatalog catalog(queries::facts_in(tree));
  for (queries::SourceLeaf& leaf : queries::source_leaves(tree)) {
    const capture::downstream::Facts* facts = catalog.find(leaf.id);
    if (facts == nullptr) throw Failure(sqlstate::kProtocolViolation, "the source has not described a table");
    format::TableDefinition definition = catalog.describe(*facts);
    for (const queries::SourceColumn& column : queries::source_columns(leaf))
      definition.columns.push_back(column_of(column, snapshot.meaning()));
    leaf_pages_.push_back(leaf.pages);
    leaves_.push_back({std::move(leaf), format::Table::create(std::move(definition))});
  }
}

TableReader::Outcome DownstreamReader::read(const Route& route, SourceDigest* digest, std::string& pack) {
  try {
    std::optional<std::string> rows;
    pg::in_transaction([&] {
      start_ranges();
      rows = pack_rows(route, digest);
    });
    if (!rows) return Outcome::Changed;
    pack = std::move(*rows);
    return Outcome::Read;
  } catch (const pg::ServerError&) {
    throw;
  } catch (const Failure& failure) {
    pg::abort_transaction();
    const bool has_begun = !ranges_.empty() && ranges_.front().is_checked;
    stop();
    snapshot_.check_held();
    if (has_begun) throw;
    if (failure.sqlstate == "55P03") return Outcome::Locked;
    if (failure.is_among({sqlstate::kUndefinedTable, sqlstate::kUndefinedColumn, "3F000"})) return Outcome::Changed;
    throw;
  }
}

void DownstreamReader::start_ranges() {
  std::size_t leaf = ranges_.empty() ? leaf_ : ranges_.back().leaf;
  std::int64_t page = ranges_.empty() ? page_ : ranges_.back().end_page;
  while (ranges_.size() < snapshot_.parallelism()) {
    if (!ranges_.empty() && page >= leaf_pages_[leaf]) {
      if (++leaf == leaves_.size()) return;
      page = 0;
    }
    const auto& [source, description] = leaves_[leaf];
    const bool is_whole =
        source.pages <= kCopiedPages || !source.filter.empty() || snapshot_.major_version() < kFirstWithRangeScans;
    const std::int64_t first = std::exchange(page, is_whole ? source.pages : page + kCopiedPages);
    ranges_.push_back({snapshot_.borrow(), leaf, page});
    ranges_.back().connection->start(
        queries::range_reading(snapshot_.exported_name(), source, description->columns,
                               is_whole ? source.filter : queries::within_pages(first, page)));
  }
}

std::optional<std::string> DownstreamReader::pack_rows(const Route& route, SourceDigest* digest) {
  Range& range = ranges_.front();
  const format::Transaction transaction{.commit_scn = snapshot_.scn(), .commit_time = GetCurrentTimestamp()};
  format::BatchPacker packer(transaction);
  RouteFilter filter(route, transaction, packer, digest);
  format::Change change{.table = leaves_[leaf_].description.get(), .scn = snapshot_.scn()};
  std::vector<format::Value> row;
  const pg::Arena row_memory(pg::Arena::Use::EachRow);
  // Only large values make a range take several packs.
  while (packer.size() < 4 * kRangeBytes) {
    const std::optional<std::string_view> message = range.connection->next();
    if (!range.is_checked && link::first_value(range.connection->take_rows()) != "t") return std::nullopt;
    range.is_checked = true;
    if (!message) {
      end_range();
      break;
    }
    if (!format::pgoutput::read_copied_row(*message, change.table->columns.size(), row)) continue;
    const pg::MemoryScope scope(row_memory);
    change.new_row = row;
    rows_ += filter.add(change);
    row_memory.reset();
  }
  return packer.finish();
}

void DownstreamReader::end_range() {
  page_ = ranges_.front().end_page;
  snapshot_.give_back(std::move(ranges_.front().connection));
  ranges_.pop_front();
  if (page_ < leaf_pages_[leaf_]) return;
  ++leaf_;
  page_ = 0;
}

}  // namespace streams::setup
