// Changes to a parsed statement that make it do here what it did at the source. Plain server calls.
#pragma once

#include "core/ddl_record.h"
#include "pg/commands.h"

namespace streams::ddl {

// Returns a statement to run right after it, or null.
Node* adapt(Node* command, const core::DdlRecord& record);

}  // namespace streams::ddl
