#include "pg/server.h"

#include "link/borrower.h"

#include "link/queries.h"

namespace streams::link {

std::string Borrower::ready(const std::string& statement) {
  if (const auto known = readied_.find(statement); known != readied_.end()) return known->second;
  queries::Loan loan = queries::loan_for(statement, lent_, connection_.major_version());
  try {
    if (!loan.script.empty()) connection_.query(loan.script.c_str());
  } catch (Failure& failure) {
    if (failure.sqlstate == sqlstate::kInsufficientPrivilege)
      failure.hint = "Run there, for the link's role: GRANT TEMPORARY ON DATABASE ... TO ...";
    throw;
  }
  lent_ = std::move(loan.names);
  return readied_[statement] = queries::lent_text(statement);
}

std::optional<std::string> Borrower::ask(const std::string& statement, const Session::Row& parameters) {
  return first_value(connection_.query(ready(statement).c_str(), parameters));
}

}  // namespace streams::link
