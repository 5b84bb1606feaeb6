#include "pg/server.h"

#include "apply/remote/far_truncation.h"

#include "apply/remote/conditions.h"
#include "apply/remote/far_table.h"
#include "base/text.h"

namespace streams::apply::remote {
namespace {

// The condition of the rows that go; or else, why there is none.
std::pair<std::string, std::string> rows_of(const Truncation::Request& request) {
  const format::TruncatedRows& rows = request.rows;
  if (rows.has_unknown_rows) return {"true", "a negative rule tests their values, or a subset's condition is too long"};
  if (request.level == 0 && rows.subsets.empty()) return {"true", ""};
  if (rows.has_other_values) return {"true", "a transformation drops or may change the values that tell them"};
  const std::optional<std::string> bounds = sql_for_bounds(rows, request.lineage, request.level);
  const std::optional<std::string> subsets = sql_for_subsets(rows);
  if (!bounds || !subsets) return {"true", "their condition is unknown, or calls what is not built in and IMMUTABLE"};
  return {cat(*bounds, " AND ", *subsets), ""};
}

}  // namespace

void truncate_at_far_end(std::int32_t apply_id, Truncation& truncation) {
  std::vector<Truncation::Request> requests = truncation.take_requests();
  queries::Removal removal;
  removal.is_for_copy = requests.front().rows.is_for_copy;
  removal.restarts_identity = truncation.restarts_identity();
  // The partitions of one table mostly have the same first name, so the far end is asked once for all.
  std::map<format::TableName, Oid> found;
  std::map<Oid, format::TableName> names;
  for (Truncation::Request& request : requests) {
    if (const auto known = found.find(request.names.front()); known != found.end()) {
      request.target = known->second;
    } else {
      const queries::TableFacts facts =
          queries::describe_table(apply_id, {request.names, request.lineage.front(), {}, {}});
      request.target = facts.id;
      found[names[facts.id] = request.names.at(facts.place - 1)] = facts.id;
    }
    request.level = level_of(names[request.target], request.lineage);
    removal.is_reload |= request.rows.is_reload;
  }
  for (const Truncation::Request* request : Truncation::without_repeats(requests)) {
    auto [condition, obstacle] = rows_of(*request);
    removal.tables.push_back(quoted_name_of(names[request->target]));
    removal.conditions.push_back(std::move(condition));
    removal.obstacles.push_back(std::move(obstacle));
  }
  queries::remove_rows(apply_id, removal);
}

}  // namespace streams::apply::remote
