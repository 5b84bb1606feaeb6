#pragma once

#include "pg/server.h"

#include "link/connection.h"

namespace streams::link {

// The far end of a connection, which need not have the extension. It is lent the routines of streams_catalog that each
// statement calls, as temporary ones: see lending.sql.
class Borrower {
 public:
  // Temporary objects go with a rollback, so a caller that may roll back keeps what had been lent before.
  using Loans = std::shared_ptr<const std::vector<std::string>>;

  explicit Borrower(Connection& connection) : connection_(connection) {}

  // Lends what the statement needs, and returns it as the far end is to run it.
  std::string ready(const std::string& statement);
  // The same if that has been done; else null.
  const std::string* find(const std::string& statement) const;
  // As ready(), and returns its first value.
  std::optional<std::string> ask(const std::string& statement, const Session::Row& parameters = {});

  Loans loans() const { return lent_; }
  void go_back_to(const Loans& loans);

 private:
  Connection& connection_;
  Loans lent_ = std::make_shared<std::vector<std::string>>();
  std::map<std::string, std::string> readied_;
};

}  // namespace streams::link
