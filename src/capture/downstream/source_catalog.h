#pragma once

#include "pg/server.h"

#include <map>
#include <memory>

#include "capture/downstream/queries.h"

namespace streams::capture::downstream {

using queries::Facts;

// What pgoutput does not say of a source's tables, as of one place in its stream. Names are in this database's
// encoding.
class SourceCatalog {
 public:
  // What a transaction has changed, in order. The rest of the stream sees that only after its commit.
  struct Change {
    TransactionId subtransaction;
    std::shared_ptr<const Facts> facts;
  };

  using Changes = std::vector<Change>;

  explicit SourceCatalog(const std::string& facts_by_id);

  // Shows the catalog as a transaction sees it, until the next call.
  void see_as(const Changes& changes);
  // Adds to what is seen, and to the transaction's changes.
  void change(Changes& changes, TransactionId subtransaction, Facts facts);
  void commit(const Changes& changes);
  // Changes with whatever is seen.
  std::uint64_t version() const { return version_; }

  // Null if the table is not captured.
  const Facts* find(Oid table) const;
  const Facts* find(const format::TableName& name) const;
  // Null if no schema has been renamed.
  const Facts* schemas() const { return find(queries::kSchemaFacts); }
  const Facts* table_of_index(Oid index) const;
  std::vector<Oid> tables() const;
  // The table, then those that it is a partition of.
  std::vector<const Facts*> lineage_of(const Facts& table) const;

  // A description that lacks only the columns.
  format::TableDefinition describe(const Facts& table) const;
  // The constraint of each table of the lineage, within the next.
  std::vector<format::RowCondition> bounds_of(const Facts& table) const;

 private:
  using Tables = std::map<Oid, std::shared_ptr<const Facts>>;

  template <typename Test>
  const Facts* find_if(Test&& test) const;

  Tables committed_;
  Tables uncommitted_;
  std::uint64_t version_ = 1;
};

}  // namespace streams::capture::downstream
