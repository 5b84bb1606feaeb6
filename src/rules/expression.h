// The SQL of rules, in the hands of the server's parser and expression engine.
#pragma once

#include "lcr/to_sql.h"
#include "pg/memory.h"

namespace streams::rules {

// For use inside pg::call. The hooks of `state` say what names and parameters mean.
Node* parse_expression(ParseState* state, const char* sql);
Node* parse_condition(ParseState* state, const char* sql);
Node* make_parameter(int number, Oid type);

// The field of the LCR that a node selects, if it does.
std::optional<lcr::Field> selected_field(const Node* node);

// An expression over $1, $2 and so on, ready to run. It is made and run as the current user, in a transaction, and
// must be dropped after an error.
class Expression {
 public:
  Expression(const std::string& sql, std::span<const std::string> parameter_types);

  // False once a function, a type or a role has changed.
  bool is_current() const;
  const std::vector<Oid>& types() const { return types_; }
  Oid result_type() const { return result_type_; }
  // Which rows it looks at, if its parameter is an LCR.
  lcr::Rows rows() const { return rows_; }

  void set(std::size_t index, std::optional<Datum> value);
  // Passes on each result that is not NULL. They are in the current memory context, and valid during the call.
  void run(const std::function<void(Datum)>& on_result);

 private:
  pg::Arena memory_;
  std::uint64_t generation_;
  std::vector<Oid> types_;
  Oid result_type_ = InvalidOid;
  lcr::Rows rows_{false, false};
  ExprContext* context_ = nullptr;
  // One or the other.
  ExprState* single_ = nullptr;
  SetExprState* set_ = nullptr;
};

}  // namespace streams::rules
