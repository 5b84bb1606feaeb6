#pragma once

#include "pg/server.h"

#include "capture/downstream/source_catalog.h"
#include "capture/downstream/source_types.h"
#include "format/pgoutput.h"
#include "rules/rule_book.h"

namespace streams::capture::downstream {

// A table as pgoutput has last described it, and how its rows become those of LCRs.
//
// In pgoutput's binary mode every value has the form that a local capture gives it, but only for some built-in types.
// Otherwise values come as text, and only integers, booleans and strings, which most keys are, get that form.
class SourceRelation {
 public:
  using TypeNames = std::map<std::uint32_t, format::TableName>;

  // `number` grows with each of the connection's descriptions. Needs a transaction.
  SourceRelation(format::pgoutput::Relation relation, std::uint64_t number, const TypeNames& types,
                 const SourceMeaning& meaning, bool is_binary);

  // False if binary mode would send some column in a form that means nothing here.
  bool is_readable() const { return is_readable_; }

  Oid id() const { return id_; }
  std::uint64_t number() const { return number_; }
  // In the source's encoding.
  const format::TableName& name() const { return name_; }

  // Makes the description, or none if the table is not captured. Needs a transaction.
  void describe(const SourceCatalog& catalog, const rules::RuleBook& book, const std::string& source_database,
                const std::string& encoding);
  // Converts the row in place. It may then point into this object, until the next row of the same kind.
  void convert(std::span<format::Value> row, bool is_old);

  // For whom it was last described.
  std::pair<std::uint64_t, std::uint64_t> described_for;
  std::shared_ptr<const format::Table> description;
  rules::TableRules rules;

 private:
  // The other values are an integer's bytes.
  enum Form : std::uint8_t { kAsItIs = 0, kBoolean = 1 };

  Oid id_;
  std::uint64_t number_;
  format::TableName name_;
  // As of the last description.
  std::string schema_by_facts_;
  bool logs_whole_rows_;
  bool is_readable_ = true;
  std::vector<format::Column> columns_;
  std::vector<std::uint8_t> forms_;
  std::vector<std::uint64_t> numbers_;
};

// Gives the names and conditions of a description in this database's encoding another. Needs a transaction.
void convert_names(format::TableDefinition& definition, const std::string& encoding);

}  // namespace streams::capture::downstream
