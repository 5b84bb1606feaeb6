#include "pg/server.h"

#include "failover/queries.h"

#include "pg/compat.h"
#include "pg/query.h"
#include "runtime/standbys.h"

namespace streams::failover {

void take_over() { pg::execute("SELECT streams_catalog.take_over()"); }

bool follow_standbys(runtime::DatabaseState& database) {
  using runtime::Standby;
  const auto standbys =
      pg::query<&Standby::slot_name, &Standby::is_awaited>("SELECT * FROM streams_catalog.follow_standbys()");
  runtime::publish_standbys(database, standbys);
  for (const std::string& slot : pg::query_column<std::string>("SELECT streams_catalog.owned_slots()"))
    pg::call([&] { pg::set_slot_synchronized(slot.c_str(), !standbys.empty()); });
  return !standbys.empty() && pg::query_value<bool>("SELECT streams_catalog.is_promoted()");
}

}  // namespace streams::failover
