// The settings that give a statement's text its meaning.
#pragma once

#include "core/ddl_record.h"
#include "pg/guard.h"

namespace streams::ddl {

// A record with only this connection's role and settings.
core::DdlRecord record_of_session();

// Until the enclosing run_as ends. Throws for a setting that record_of_session() would not have sent.
void adopt_settings(const core::DdlRecord& record);

}  // namespace streams::ddl
