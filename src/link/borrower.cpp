#include "pg/server.h"

#include "link/borrower.h"

#include "link/queries.h"

namespace streams::link {

const std::string* Borrower::find(const std::string& statement) const {
  const auto known = readied_.find(statement);
  return known != readied_.end() ? &known->second : nullptr;
}

void Borrower::go_back_to(const Loans& loans) {
  if (std::exchange(lent_, loans) != loans) readied_.clear();
}

std::string Borrower::ready(const std::string& statement) {
  if (const std::string* known = find(statement)) return *known;
  queries::Loan loan = queries::loan_for(statement, *lent_, connection_.major_version());
  try {
    if (!loan.script.empty()) connection_.query(loan.script.c_str());
  } catch (Failure& failure) {
    if (failure.sqlstate == sqlstate::kInsufficientPrivilege)
      failure.hint = "Run there, for the link's role: GRANT TEMPORARY ON DATABASE ... TO ...";
    throw;
  }
  lent_ = std::make_shared<std::vector<std::string>>(std::move(loan.names));
  return readied_[statement] = queries::lent_text(statement);
}

std::optional<std::string> Borrower::ask(const std::string& statement, const Session::Row& parameters) {
  return first_value(connection_.query(ready(statement).c_str(), parameters));
}

}  // namespace streams::link
