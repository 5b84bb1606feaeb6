#include "pg/server.h"

#include "apply/apply_context.h"

#include "pg/query.h"

namespace streams::apply {

ApplyContext::ApplyContext(std::int32_t apply_id) : id(apply_id), parameters(apply_id) {
  const auto rows = pg::query<Oid, std::string, std::string>(
      R"(SELECT run_as, source_database, tag
         FROM streams_catalog.apply JOIN streams_catalog.process USING (process_id) WHERE process_id = $1)",
      id);
  if (rows.empty()) throw Failure(sqlstate::kUndefinedObject, "the apply has been dropped");
  std::tie(user, source_database, tag) = rows.front();
  allows_duplicate_rows = parameters.flag("ALLOW_DUPLICATE_ROWS");
  compares_key_only = parameters.flag("COMPARE_KEY_ONLY");
  handlers = HandlerBook(id, user);
}

}  // namespace streams::apply
