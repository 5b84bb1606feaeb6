// The text in which a statement travels. Most keep their own. One about several objects is written anew for each, so
// that every stage can choose among them; CREATE TABLE AS becomes a plain definition, since its rows follow.
#pragma once

#include "ddl/subject.h"

namespace streams::ddl {

// One that a failed concurrent build has left never travelled.
bool is_invalid_index(const Subject& subject);

// Call it before the statement runs.
std::string text_for(Node* command, std::string_view own_text, const Subject& subject, bool is_optional);

// The same GRANT or REVOKE on one target, such as "TABLE public.t".
std::string grant_text(const GrantStmt& statement, std::string_view target);
// What GRANT calls the kind of object.
std::string_view keyword_of(ObjectType type);
// The same statement for one schema, or for none if that is empty.
std::string defaults_text(const AlterDefaultPrivilegesStmt& statement, const std::string& schema);

// Such as "CREATE INDEX", and "INDEX".
std::string command_type_of(Node* command);
std::string object_type_of(std::string_view command_type, const Subject& subject);

}  // namespace streams::ddl
