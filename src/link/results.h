// What both kinds of connection set at the far end, and how they read its answers.
#pragma once

#include "pg/server.h"

#include "link/connect.h"
#include "link/session.h"

namespace streams::link {

// A role's or a database's defaults must not change what our statements do. Not every version has every setting.
inline constexpr const char* kPinSettings =
    "SELECT pg_catalog.set_config(name, setting, false) FROM (VALUES ('search_path', 'pg_catalog, pg_temp'),"
    " ('default_transaction_isolation', 'read committed'), ('default_transaction_read_only', 'off'),"
    " ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'), ('idle_session_timeout', '0'),"
    " ('idle_in_transaction_session_timeout', '0'), ('datestyle', 'ISO'), ('intervalstyle', 'postgres'),"
    " ('standard_conforming_strings', 'on'), ('quote_all_identifiers', 'off'), ('array_nulls', 'on'),"
    " ('transform_null_equals', 'off'), ('synchronous_commit', 'local'), ('jit', 'off'),"
    // A receiver whose sender has vanished gives its connection slot back.
    " ('tcp_keepalives_idle', '60'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '6'))"
    " AS pinned (name, setting) WHERE pg_catalog.current_setting(name, true) IS NOT NULL";

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

// Appends the result's rows, or throws its error with the link's name.
void take_rows(const std::string& link_name, const PGresult& result, std::vector<Session::Row>& rows);
Failure lost_connection(const std::string& link_name, const PGconn& connection);

}  // namespace streams::link
