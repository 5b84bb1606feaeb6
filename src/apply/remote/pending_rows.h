// One table's changes that have not been sent yet, gathered into as few statements as their order allows.
//
// A statement must not touch a row twice. So changes go in *waves*, each of which is sent after the one before. If the
// table's rows are independent, a change joins the first wave after its own row's last. Otherwise it can only join the
// newest statement.
#pragma once

#include "pg/server.h"

#include "apply/remote/row_statement.h"

namespace streams::apply::remote {

class PendingRows {
 public:
  struct Statement {
    std::vector<ArrayParameter> parameters;
    std::size_t rows = 0;
  };

  explicit PendingRows(std::shared_ptr<FarTable> table) : table_(std::move(table)) {}

  FarTable& table() const { return *table_; }
  bool is_empty() const { return statements_.empty(); }

  // Returns about how many bytes it has taken.
  std::size_t add(const format::Change& change, const Shape& shape);
  // Gives the statements in their order, each with its text, and forgets them.
  void drain(const std::function<void(const std::string&, const Shape&, Statement&)>& send);

 private:
  using Statements = std::map<std::pair<std::size_t, Shape>, Statement>;

  std::size_t wave_for(const format::Change& change, const Shape& shape);
  std::size_t start_afresh();

  std::shared_ptr<FarTable> table_;
  Statements statements_;
  Statements::value_type* newest_ = nullptr;
  // No change goes before the first, and none has gone as far as the second.
  std::size_t first_wave_ = 0;
  std::size_t unused_wave_ = 0;
  // Inserts are noted here only after some other change, which spares a load the cost.
  std::unordered_map<std::uint64_t, std::size_t> next_wave_of_row_;
};

}  // namespace streams::apply::remote
