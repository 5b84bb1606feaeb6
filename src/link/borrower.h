#pragma once

#include "pg/server.h"

#include "link/connection.h"

namespace streams::link {

// The far end of a connection, which need not have the extension. It is lent the routines of streams_catalog that each
// statement calls, as temporary ones: see lending.sql.
class Borrower {
 public:
  explicit Borrower(Connection& connection) : connection_(connection) {}

  // Lends what the statement needs, and returns it as the far end is to run it.
  std::string ready(const std::string& statement);
  // The same, and returns its first value.
  std::optional<std::string> ask(const std::string& statement, const Session::Row& parameters = {});

 private:
  Connection& connection_;
  std::vector<std::string> lent_;
  std::map<std::string, std::string> readied_;
};

}  // namespace streams::link
