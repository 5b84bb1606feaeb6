#include "pg/server.h"

#include "apply/remote/row_statement.h"

#include "base/text.h"
#include "pg/commands.h"

namespace streams::apply::remote {
namespace {

using format::Command;

// The statements run under the database's own search_path, so they name the schema of everything.
constexpr std::string_view kEquals = " OPERATOR(pg_catalog.=) ";

void append(std::string& list, std::string_view separator, std::string_view item) {
  list += cat(list.empty() ? "" : separator, item);
}

std::string literal(const std::string& text) {
  return pg::call([&] { return quote_literal_cstr(text.c_str()); });
}

// Not every type has an equality, and some take different values for equal. Printing an xml drops its declaration.
std::string same(const FarColumn& column, const std::string& one, const std::string& other) {
  const std::string_view cast = column.built_in_type == "xml" ? "::pg_catalog.text" : "";
  return cat("pg_catalog.format('%L', ", one, cast, R"() COLLATE pg_catalog."C")", kEquals, "pg_catalog.format('%L', ",
             other, cast, ")");
}

class Builder {
 public:
  Builder(const FarTable& table, const Shape& shape)
      : table_(table),
        shape_(shape),
        target_(cat(table.facts.is_partitioned ? "" : "ONLY ", table.quoted_name, " AS t")) {
    for (std::size_t i = 0; i < shape.uses.size(); ++i) add_column(table.columns[i], shape.uses[i]);
    if (!table.partition_condition.empty()) {
      for (std::string* match : {&old_key_, &new_key_}) *match += cat(" AND ", table.partition_condition);
    }
  }

  std::string insertion() const {
    return counted(cat("INSERT INTO ", table_.quoted_name, " AS t ",
                       names_.empty() ? "" : cat("(", names_, ") OVERRIDING SYSTEM VALUE "), "SELECT ", values_,
                       arrays_.empty() ? "" : cat(" FROM (SELECT ", arrays_, ") AS v")));
  }

  std::string for_many() const {
    const std::string rows = cat("(SELECT ", arrays_, ") AS v WHERE ", old_key_, old_values_, kept_);
    if (shape_.command == Command::Delete) return cat("DELETE FROM ", target_, " USING ", rows);
    if (assignments_.empty()) return cat("SELECT pg_catalog.count(*) FROM ", target_, ", ", rows);
    return counted(cat("UPDATE ", target_, " SET ", assignments_, " FROM ", rows));
  }

  std::string for_single() const {
    const std::string is_found = cat("t.ctid", kEquals, "f.place AND t.tableoid", kEquals, "f.part AND f.differs",
                                     kEquals, "'' AND (SELECT pg_catalog.count(*) FROM found)", kEquals, "1", kept_);
    std::string change = cat("SELECT t.tableoid, t.ctid FROM ", target_, ", found AS f WHERE ", is_found);
    if (shape_.command == Command::Delete) {
      change = cat("DELETE FROM ", target_, " USING found AS f WHERE ", is_found, kPlaces);
    } else if (!assignments_.empty()) {
      change = cat("UPDATE ", target_, " SET ", assignments_, " FROM found AS f WHERE ", is_found, kPlaces);
    }
    const bool lists = table_.needs_recheck && shape_.command == Command::Update;
    return cat(
        "WITH found AS MATERIALIZED (", search(), "), done AS (", change, ")",
        lists ? cat(", listed AS (INSERT INTO ", queries::kWrittenRows, " TABLE done)") : "",
        " SELECT pg_catalog.concat((SELECT pg_catalog.count(*) FROM found), (SELECT pg_catalog.count(*) FROM done),"
        " (SELECT differs FROM found LIMIT 1), pg_catalog.chr(1),"
        " CASE WHEN NOT EXISTS (TABLE done) THEN pg_catalog.concat(",
        literal(cat("(", key_names_, ")=(")), ", pg_catalog.concat_ws(', ', NULL", key_texts_, "), ')') END)");
  }

 private:
  static constexpr std::string_view kPlaces = " RETURNING t.tableoid, t.ctid";

  std::string counted(const std::string& change) const {
    if (!table_.needs_recheck) return change;
    return cat("WITH done AS (", change, kPlaces, ") INSERT INTO ", queries::kWrittenRows, " TABLE done");
  }

  // A cascade has given the row its new key, and another row may have got the old one.
  std::string search() const {
    const std::string rows = cat("SELECT t.tableoid AS part, t.ctid AS place, pg_catalog.concat_ws(', ', NULL",
                                 differences_, ") AS differs FROM ", target_, " WHERE ");
    if (shape_.may_be_updated && new_key_ != old_key_)
      return cat(rows, new_key_, " UNION ALL ", rows, old_key_, " LIMIT 1");
    return cat(rows, old_key_, " LIMIT ", shape_.counts_rows ? 2 : 1, " FOR NO KEY UPDATE OF t");
  }

  std::string next_value(const FarColumn& column) {
    const std::string array = column.parameter(++parameters_);
    if (shape_.is_single) return cat("(SELECT ", column.value_of(cat("(", array, ")[1]")), ")");
    append(arrays_, ", ", cat("pg_catalog.unnest(", array, ") AS p", parameters_));
    return column.value_of(cat("v.p", parameters_));
  }

  std::string finds(const FarColumn& column, const std::string& own, const std::string& value) const {
    const std::string typed = column.is_domain ? cat(own, "::", column.type) : own;
    const bool is_exact = table_.facts.is_key_unique || column.is_bytewise;
    if (column.equals.empty()) return column.is_bytewise ? cat(typed, kEquals, value) : same(column, own, value);
    // A plain join may be planned to read the whole table, if that was small when the statement was prepared.
    const bool is_join = !shape_.is_single && !column.is_array;
    return cat(typed, " ", column.equals, is_join ? cat(" ANY (ARRAY[", value, "])") : cat(" ", value),
               is_exact ? "" : cat(" AND ", same(column, own, value)));
  }

  void add_column(const FarColumn& column, std::uint8_t use) {
    const std::string name = pg::quoted(column.name);
    const std::string own = cat("t.", name);
    const std::string old_value = Shape::takes_old(use) ? next_value(column) : "";
    const std::string new_value = Shape::takes_new(use) ? next_value(column) : "";
    if ((use & (Shape::kFinds | Shape::kFindsNull)) != 0) {
      const bool is_null = (use & Shape::kFindsNull) != 0;
      const std::string match =
          is_null ? cat("pg_catalog.num_nulls(", own, ")", kEquals, "1") : finds(column, own, old_value);
      old_key_ += cat(" AND ", match);
      new_key_ += cat(" AND ", new_value.empty() ? match : finds(column, own, new_value));
      append(key_names_, ", ", column.name);
      key_texts_ += is_null ? ", 'NULL'" : cat(", pg_catalog.left(pg_catalog.concat(", old_value, "), 64)");
    }
    if ((use & Shape::kCompared) != 0) {
      old_values_ += cat(" AND ", same(column, own, old_value));
      differences_ += cat(", CASE WHEN NOT ", same(column, own, old_value), " THEN ", literal(column.name), " END");
    }
    if ((use & Shape::kKept) != 0) kept_ += cat(" AND ", own, kEquals, new_value);
    if ((use & Shape::kSet) != 0) {
      append(names_, ", ", name);
      append(values_, ", ", new_value);
      append(assignments_, ", ", cat(name, " = ", new_value));
    }
  }

  const FarTable& table_;
  const Shape& shape_;
  std::string target_;
  std::size_t parameters_ = 0;
  std::string arrays_;
  // Conditions on the row `t`. Those that start empty begin with AND.
  std::string old_key_ = "true";
  std::string new_key_ = "true";
  std::string old_values_;
  std::string kept_;
  // Lists.
  std::string names_;
  std::string values_;
  std::string assignments_;
  std::string differences_;
  std::string key_names_;
  std::string key_texts_;
};

}  // namespace

std::string statement_for(const FarTable& table, const Shape& shape) {
  const Builder builder(table, shape);
  if (shape.command == Command::Insert) return builder.insertion();
  return shape.is_single ? builder.for_single() : builder.for_many();
}

Finding::Finding(std::string_view answer) {
  const std::size_t separator = answer.find('\1');
  if (separator == std::string_view::npos || separator < 2) {
    throw Failure(sqlstate::kProtocolViolation, "the destination's answer to a statement is not valid");
  }
  found = answer[0] - '0';
  is_done = answer[1] != '0';
  differing_columns = answer.substr(2, separator - 2);
  key = answer.substr(separator + 1);
}

}  // namespace streams::apply::remote
