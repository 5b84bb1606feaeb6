#include "pg/server.h"

#include "apply/mapping/shown_row.h"

#include "pg/datum.h"

extern "C" {
#include "utils/json.h"
}

namespace streams::apply {
namespace {

constexpr int kBytesInMessage = 64;
constexpr int kBytesInJson = 1000;

std::string cut(std::string_view text, int limit) {
  if (std::ssize(text) <= limit) return std::string(text);
  return cat(text.substr(0, pg_mbcliplen(text.data(), limit, limit)), "...");
}

std::string_view json_string(const std::string& text) {
  return pg::call([&] {
    StringInfo out = makeStringInfo();
    escape_json(out, text.c_str());
    return out->data;
  });
}

}  // namespace

void ShownRow::add(const FormData_pg_attribute& column, NullableDatum value) {
  auto& text = columns_.emplace_back(NameStr(column.attname), std::nullopt).second;
  if (!value.isnull) text = cut(pg::text_of(value.value, column.atttypid), kBytesInJson);
}

std::string ShownRow::as_key() const {
  std::string names;
  std::string values;
  for (const auto& [name, text] : columns_) {
    const std::string_view separator = names.empty() ? "" : ", ";
    names += cat(separator, name);
    values += cat(separator, cut(text.value_or("NULL"), kBytesInMessage));
  }
  return cat("(", names, ")=(", values, ")");
}

std::string ShownRow::as_json() const {
  std::string members;
  for (const auto& [name, text] : columns_) {
    members += cat(members.empty() ? "" : ",", json_string(name), ":", text ? json_string(*text) : "null");
  }
  return cat("{", members, "}");
}

}  // namespace streams::apply
