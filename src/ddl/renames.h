// Statements after which a table, or a schema's tables, go by other names: RENAME, SET SCHEMA, ATTACH and DETACH.
#pragma once

#include "ddl/effects.h"

namespace streams::ddl {

// The first step of that kind, if the command is an ALTER TABLE that has one.
AlterTableCmd* step_of(Node* command, AlterTableType kind);

// Before the statement runs. If it travels, this keeps the table replicated, and returns the name that needs an
// instantiation SCN at the destination. If not, it warns of an object that comes under a DDL rule.
format::TableName prepare_rename(Node* command, const Subject& subject, bool travels, Effects& effects);

}  // namespace streams::ddl
