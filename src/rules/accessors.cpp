#include "pg/server.h"

#include "rules/accessors.h"

#include "pg/tokens.h"

namespace streams::rules {
namespace {

constexpr std::string_view kSyntaxError = "42601";
constexpr std::string_view kUndefinedFunction = "42883";

using pg::Token;
using pg::tokens_of;

std::string lower(std::string text) {
  for (char& letter : text) letter = static_cast<char>(pg_ascii_tolower(letter));
  return text;
}

struct Method {
  std::string name;
  std::vector<std::string> arguments;
};

std::string column_key(std::string name) {
  List* names = NIL;
  if (!pg::call([&] { return SplitIdentifierString(name.data(), ',', &names); }) || list_length(names) != 1) {
    throw Failure(sqlstate::kInvalidName, "get_value needs the name of one column");
  }
  return pg::call([&] { return quote_literal_cstr(static_cast<char*>(linitial(names))); });
}

std::string value_sql(const std::vector<std::string>& arguments) {
  const std::string row = arguments.empty() ? "" : lower(arguments.front());
  const std::string uses_old = arguments.size() > 2 ? lower(arguments[2]) : "y";
  if (arguments.size() < 2 || arguments.size() > 3 || (row != "old" && row != "new") ||
      (uses_old != "y" && uses_old != "n")) {
    throw Failure(sqlstate::kInvalidParameter, "invalid arguments of get_value",
                  "Pass 'OLD' or 'NEW', a column's name, and optionally 'Y' or 'N'.");
  }
  const std::string values = row == "new" && uses_old == "y" ? "(coalesce(lcr.old_values, '{}') || lcr.new_values)"
                                                             : cat("lcr.", row, "_values");
  return cat(values, " ->> ", column_key(arguments[1]));
}

std::string method_sql(const Method& method) {
  if (method.name == "get_value") return value_sql(method.arguments);
  if (method.arguments.empty()) {
    if (method.name == "is_null_tag") return "CASE WHEN lcr.tag IS NULL THEN 'Y' ELSE 'N' END";
    if (method.name == "get_current_schema") return "lcr.current_schema_name";
    if (method.name.starts_with("get_")) return cat("lcr.", method.name.substr(4));
  }
  throw Failure(kUndefinedFunction, cat("an LCR has no method ", method.name, " with these arguments"),
                "Use get_ and an attribute of streams.lcr, is_null_tag or get_value.");
}

std::string_view type_accessed_by(const Method& method) {
  static const std::map<std::string_view, std::string_view> kTypes{{"accessnumber", "numeric"},
                                                                   {"accessbdouble", "float8"},
                                                                   {"accessbfloat", "float4"},
                                                                   {"accessvarchar2", "text"},
                                                                   {"accessvarchar", "text"},
                                                                   {"accessnvarchar2", "text"},
                                                                   {"accesschar", "bpchar"},
                                                                   {"accessnchar", "bpchar"},
                                                                   {"accessraw", "bytea"},
                                                                   {"accessdate", "timestamp"},
                                                                   {"accesstimestamp", "timestamp"},
                                                                   {"accesstimestamptz", "timestamptz"},
                                                                   {"accesstimestampltz", "timestamptz"}};
  const auto found = kTypes.find(method.name);
  if (found != kTypes.end() && method.arguments.empty()) return found->second;
  throw Failure(kUndefinedFunction, cat("a value has no method ", method.name), "It is text: cast it with ::.");
}

class Translator {
 public:
  explicit Translator(const std::string& sql) : sql_(sql), tokens_(tokens_of(sql)) {}

  std::string translate() {
    std::string result;
    std::size_t copied = 0;
    while (next_ < tokens_.size()) {
      const std::size_t start = tokens_[next_].start;
      const bool is_variable =
          word(0) == ":" && sql_[start + 1] != ':' && (word(1) == "lcr" || word(1) == "dml" || word(1) == "ddl");
      if (!is_variable) {
        ++next_;
        continue;
      }
      result += cat(sql_.substr(copied, start - copied), " ", read_variable());
      copied = tokens_[next_ - 1].start + tokens_[next_ - 1].word.size();
    }
    return result + sql_.substr(copied);
  }

 private:
  std::string_view word(std::size_t ahead) const {
    return next_ + ahead < tokens_.size() ? std::string_view(tokens_[next_ + ahead].word) : "";
  }

  std::optional<Method> read_method() {
    if (word(0) != "." || word(2) != "(") return std::nullopt;
    Method method{std::string(word(1)), {}};
    for (next_ += 3; word(0) != ")"; next_ += word(1) == "," ? 2 : 1) {
      const std::optional<std::string> literal = word(0).empty() ? std::nullopt : tokens_[next_].literal;
      if (!literal) throw Failure(kSyntaxError, cat("the arguments of ", method.name, " must be plain strings"));
      method.arguments.push_back(*literal);
    }
    ++next_;
    return method;
  }

  // :dml is NULL for a DDL LCR, and :ddl for a row LCR.
  std::string read_variable() {
    const std::string variable(word(1));
    next_ += 2;
    std::string sql = "lcr";
    if (const auto method = read_method()) sql = method_sql(*method);
    if (const auto access = read_method()) sql = cat("(", sql, ")::pg_catalog.", type_accessed_by(*access));
    if (variable == "lcr") return cat("(", sql, ")");
    return cat("(CASE WHEN lcr.ddl_text IS ", variable == "ddl" ? "NOT " : "", "NULL THEN ", sql, " END)");
  }

  const std::string& sql_;
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
};

}  // namespace

std::string without_accessors(const std::string& condition) { return Translator(condition).translate(); }

}  // namespace streams::rules
