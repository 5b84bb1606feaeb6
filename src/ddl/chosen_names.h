// The names that the server chooses, such as an unnamed index's. They depend on which names are taken, so the source's
// travel with the statement, and the destination renames what it has called otherwise.
#pragma once

#include "format/ddl_record.h"
#include "pg/commands.h"
#include "ddl/queries.h"

namespace streams::ddl {

class ChosenNames {
 public:
  static bool may_come_from(const Node* command);

  // Collects what the statement makes from now on.
  explicit ChosenNames(Node* command);
  ChosenNames(const ChosenNames&) = delete;
  ChosenNames& operator=(const ChosenNames&) = delete;
  ~ChosenNames();

  static void note(Oid catalog, Oid object, bool is_internal);

  // These two after the statement: at the source, and at the destination.
  format::DdlRecord::Pairs list() const;
  std::vector<std::string> renames_to(const format::DdlRecord::Pairs& wanted) const;
  // The same for the parts that a statement has made in another database.
  static std::vector<std::string> renames(std::vector<queries::NamedPart> made, const format::DdlRecord::Pairs& wanted);

 private:
  using Part = queries::NamedPart;

  std::vector<Part> parts() const;

  ChosenNames* outer_;
  // A change of type makes the column's indexes and constraints again, under the names that they had.
  bool rebuilds_;
  std::map<Oid, std::vector<Oid>> made_by_catalog_;
};

}  // namespace streams::ddl
