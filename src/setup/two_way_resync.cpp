#include "pg/server.h"

#include "setup/two_way_resync.h"

namespace streams::setup {

void await_destinations_writes(SetUp& set_up, std::int32_t operation_id) {
  const std::string request = queries::operation_request(operation_id);
  std::optional<std::string> answer;
  set_up.await([&]() -> std::optional<std::string> {
    if (!answer) answer = set_up.ask(queries::kNoteRowVersions, {request});
    if (!answer) return "the destination's apply to end its transaction";
    return queries::way_back_blocker(*answer);
  });
}

}  // namespace streams::setup
