#include "pg/server.h"

#include "apply/member/queries.h"

#include "pg/query.h"
#include "tag/session_tag.h"

namespace streams::apply::member::queries {

std::vector<UnseenDdl> unseen_ddl(std::int32_t apply_id, bool with_passed) {
  using Row = UnseenDdl;
  return pg::query<&Row::id, &Row::seen_scn, &Row::kind, &Row::schema, &Row::table, &Row::part, &Row::value>(
      pg::as_of_now(R"(SELECT ddl_id, seen_scn, kind, schema_name, object_name, part, value
         FROM streams_catalog.unseen_ddl JOIN streams_catalog.group_member ON name = member
         WHERE apply_id = $1 AND kind <> 'STATEMENT' AND ($2 OR seen_scn IS NULL
               OR seen_scn > (SELECT min(scn) FROM streams_catalog.subscription WHERE process_id = $1))
         ORDER BY ddl_id)"),
      apply_id, with_passed);
}

bool is_behind(const std::string& member, Scn scn) {
  return pg::query_value<bool>("SELECT streams_catalog.is_behind_member(convert_from($1, 'UTF8'), $2)",
                               pg::Bytes{member}, scn);
}

// A capture passes over what is tagged.
void tell_writers(format::ControlMessage::Kind kind, const std::string& payload) {
  const tag::Scope untagged("");
  pg::execute("SELECT streams_catalog.tell_writers($1, $2)", static_cast<std::int32_t>(kind), payload);
}

void tell_of_ddl(const std::string& origin, const format::Transaction& transaction) {
  tell_writers(format::ControlMessage::Kind::WriterReport,
               pg::query_value<std::string>(
                   "SELECT json_build_object('ran_ddl', json_build_object('origin', $1, 'xid', $2, 'scn', $3))", origin,
                   std::int64_t{transaction.xid}, transaction.commit_scn));
}

void keep_batch(std::int32_t apply_id, const format::BatchHeader& header, Scn boundary, std::string_view batch) {
  pg::execute(R"(INSERT INTO streams_catalog.kept_batch (apply_id, end_scn, boundary_scn, batch)
                 VALUES ($1, $2, coalesce($3, '0/0'), $4))",
              apply_id, header.end_scn, boundary, pg::Bytes{batch});
}

std::vector<std::int64_t> errors_to_retry(std::int32_t apply_id) {
  return pg::query_column<std::int64_t>(R"(SELECT error_id FROM streams_catalog.apply_error
         WHERE process_id = $1 AND streams_catalog.error_ahead_of(error_id) IS NULL ORDER BY 1)",
                                        apply_id);
}

bool lock_error(std::int64_t error_id) {
  return pg::query_value<bool>(
      "SELECT true FROM streams_catalog.apply_error WHERE error_id = $1 FOR UPDATE SKIP LOCKED", error_id);
}

void remove_error(std::int64_t error_id) { pg::execute("SELECT streams_catalog.remove_error($1)", error_id); }

}  // namespace streams::apply::member::queries
