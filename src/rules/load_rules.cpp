#include "pg/server.h"

#include "rules/load_rules.h"

#include "pg/query.h"

namespace streams::rules {

core::RuleBook load_rules(std::int32_t process_id) {
  std::vector<core::Rule> rules;
  for (auto& [name, is_negative, schema, table, includes_tagged, source, from, until] :
       pg::query<std::string, bool, std::string, std::string, bool, std::string, Scn, std::optional<Scn>>(
           R"(SELECT rule_name, is_negative, schema_name, object_name, include_tagged_lcr, source_database,
                     valid_from, valid_until
              FROM streams_catalog.dated_rule WHERE process_id = (SELECT streams_catalog.original_of($1)))",
           process_id)) {
    rules.push_back({std::move(name),
                     is_negative,
                     {std::move(schema), std::move(table)},
                     includes_tagged,
                     std::move(source),
                     from,
                     until.value_or(core::kEndlessScn)});
  }
  return core::RuleBook(std::move(rules));
}

}  // namespace streams::rules
