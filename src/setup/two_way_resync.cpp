#include "pg/server.h"

#include "setup/two_way_resync.h"

#include "pg/query.h"

namespace streams::instantiate {

void await_destinations_writes(SetUp& set_up, std::int32_t operation_id) {
  const auto request = pg::query_value<std::string>("SELECT streams_catalog.operation_request($1)", operation_id);
  std::optional<std::string> answer;
  set_up.await([&]() -> std::optional<std::string> {
    if (!answer) answer = set_up.ask("SELECT streams_catalog.receiver_note_row_versions($1::jsonb)", {request});
    if (!answer) return "the destination's apply to end its transaction";
    return pg::query_value<std::optional<std::string>>("SELECT streams_catalog.way_back_obstacle($1::jsonb)", *answer);
  });
}

}  // namespace streams::instantiate
