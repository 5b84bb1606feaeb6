#pragma once

#include "pg/server.h"

#include <deque>
#include <map>

#include "link/session.h"

namespace streams::link {

// Runs statements in this process, with a role's rights, as that role's link to this database would. The parameters
// and results of prepared statements are text or bytea.
class OwnSession : public Session {
 public:
  explicit OwnSession(Oid role) : role_(role) {}

  std::vector<Row> query(const char* sql, const Row& parameters) override;
  void prepare(const char* name, const char* sql, std::span<const Oid> types) override;
  void send(const char* name, std::span<const std::string_view> parameters) override;
  std::optional<std::vector<Row>> poll() override;

 private:
  struct Statement {
    std::string sql;
    std::vector<Oid> types;
  };

  using Parameters = std::vector<std::optional<std::string_view>>;

  std::vector<Row> run(Statement statement, const Parameters& parameters) const;

  Oid role_;
  std::map<std::string, Statement> prepared_;
  std::deque<std::vector<Row>> answers_;
};

}  // namespace streams::link
