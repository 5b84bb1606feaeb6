#include "pg/server.h"

#include "cut_over/queries.h"

#include "pg/query.h"

namespace streams::cut_over::queries {

void begin(std::int32_t propagation_id, bool falls_back) {
  pg::execute("SELECT streams_catalog.begin_cut_over($1, $2)", propagation_id, falls_back);
}

void note_step(const std::string& awaited) {
  pg::execute("UPDATE streams_catalog.unsettled_cut_over SET waiting_for = $1", awaited);
}

void note_failure(const Failure& failure) {
  pg::execute("SELECT streams_catalog.note_cut_over_failure($1, $2)", failure.sqlstate, failure.describe());
}

std::string large_object_versions() {
  return pg::query_value<std::string>("SELECT ARRAY(SELECT v FROM streams_catalog.large_object_version v)");
}

void sync_large_objects(const std::optional<std::string>& versions) {
  pg::execute("SELECT streams_catalog.sync_cut_over_large_objects($1::streams_catalog.large_object_version[])",
              versions);
}

bool has_bare_end() {
  return pg::query_value<bool>("SELECT streams_catalog.has_bare_end(request) FROM streams_catalog.unsettled_cut_over");
}

void fence_destination() { pg::execute("SELECT streams_catalog.close_new_home()"); }

bool close_bare_source() {
  return pg::query_value<bool>(R"(SELECT true, streams_catalog.close_stock_server(request ->> 'bare_source', link_user)
                                  FROM streams_catalog.unsettled_cut_over WHERE request ? 'bare_source')");
}

void start_way_back() { pg::execute("SELECT streams_catalog.ask_new_home('receiver_start_way_back')"); }

std::optional<std::string> way_back_obstacle() {
  return pg::query_value<std::optional<std::string>>("SELECT streams_catalog.ask_new_home('receiver_await_way_back')");
}

Scn deliver() { return pg::query_value<Scn>("SELECT streams_catalog.deliver_for_cut_over()"); }

void check_again(std::int64_t checked_catalog_version) {
  pg::execute("SELECT streams_catalog.check_cut_over_again($1)", checked_catalog_version);
}

void confirm(Scn delivered) { pg::execute("SELECT streams_catalog.confirm_cut_over($1)", delivered); }

void decide() { pg::execute("SELECT streams_catalog.decide_cut_over()"); }

bool is_unsettled() { return pg::query_value<bool>("SELECT EXISTS (TABLE streams_catalog.unsettled_cut_over)"); }

// It writes in any state, so that a synchronous standby has the decision before the destination hears of it.
void give_up_if_undecided() {
  pg::execute("UPDATE streams_catalog.unsettled_cut_over SET state = replace(state, 'PREPARING', 'UNDOING')");
}

bool settle() { return pg::query_value<bool>("SELECT streams_catalog.settle_cut_over()"); }

}  // namespace streams::cut_over::queries
