// The settings that give a statement's text its meaning.
#pragma once

#include "format/ddl_record.h"
#include "pg/guard.h"

namespace streams::ddl {

// A record with only this connection's role and settings.
format::DdlRecord record_of_session();

// Those under which `runner` is to run the statement. Throws for one that record_of_session() would not have sent.
format::DdlRecord::Pairs settings_for(const format::DdlRecord& record, std::string_view runner);
// Sets the current user's, until the enclosing run_as ends.
void adopt_settings(const format::DdlRecord& record);

// Whether it is one such as app.tenant, which no module defines.
bool is_applications_setting(const char* name);

// Until the enclosing run_as ends, values print so that they read back the same.
void print_exactly_in_scope();

// While one exists, now(), 'today' and the like give what they gave to the statement at the source.
class SourceClock {
 public:
  explicit SourceClock(const format::DdlRecord& record);
  SourceClock(const SourceClock&) = delete;
  SourceClock& operator=(const SourceClock&) = delete;
  ~SourceClock();

 private:
  TimestampTz transaction_time_ = GetCurrentTransactionStartTimestamp();
  TimestampTz statement_time_ = GetCurrentStatementStartTimestamp();
};

// An extension's script may add to the database's search_path, which it reads as the setting's reset value. A worker
// has pinned that. While one of these exists, it is the database's again. Make it after adopt_settings().
class DefaultPathScope {
 public:
  DefaultPathScope();
  DefaultPathScope(const DefaultPathScope&) = delete;
  DefaultPathScope& operator=(const DefaultPathScope&) = delete;
  ~DefaultPathScope();
};

}  // namespace streams::ddl
