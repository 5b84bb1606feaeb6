// create_database_link. The password must reach no log, so no SQL text is made of it, and the messages of this call
// do not bring the statement with them.
#include "pg/server.h"

#include "runtime/version.h"
#include "link/options.h"
#include "pg/function.h"
#include "pg/identity.h"
#include "link/queries.h"
#include "pg/read_only.h"

namespace streams::link {
namespace {

using ParsedConninfo = std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)>;

class HiddenStatement {
 public:
  HiddenStatement() { error_context_stack = &callback_; }
  HiddenStatement(const HiddenStatement&) = delete;
  HiddenStatement& operator=(const HiddenStatement&) = delete;
  ~HiddenStatement() { error_context_stack = callback_.previous; }

 private:
  ErrorContextCallback callback_{error_context_stack,
                                 [](void*) {
                                   errhidestmt(true);
                                   errhidecontext(true);
                                 },
                                 nullptr};
};

void create_server_and_mapping(const std::string& name, const PQconninfoOption* options) {
  pg::call([&] {
    auto* server = makeNode(CreateForeignServerStmt);
    auto* mapping = makeNode(CreateUserMappingStmt);
    server->servername = mapping->servername = pstrdup(name.c_str());
    server->fdwname = pstrdup("pg_streams");
    mapping->user = makeNode(RoleSpec);
    mapping->user->roletype = ROLESPEC_CURRENT_USER;
    for (const PQconninfoOption* option = options; option->keyword != nullptr; ++option) {
      if (option->val == nullptr) continue;
      List*& list = is_personal_option(option->keyword) ? mapping->options : server->options;
      list = lappend(
          list, makeDefElem(pstrdup(option->keyword), reinterpret_cast<Node*>(makeString(pstrdup(option->val))), -1));
    }
    CreateForeignServer(server);
    CommandCounterIncrement();
    CreateUserMapping(mapping);
    CommandCounterIncrement();
  });
}

void create_link(FunctionCallInfo fcinfo) {
  runtime::check_version();
  const pg::OwnWrites own;
  const auto typed_name = PG_ARGISNULL(0) ? std::string_view() : pg::text_argument(fcinfo, 0);
  const std::string name = queries::new_link_name(typed_name);
  const std::string conninfo(PG_ARGISNULL(1) ? "" : pg::text_argument(fcinfo, 1));
  // libpq's own message may quote a part of the password.
  const ParsedConninfo options(PQconninfoParse(conninfo.c_str(), nullptr), PQconninfoFree);
  if (!options || conninfo.empty()) {
    throw Failure(sqlstate::kInvalidParameter,
                  cat("the conninfo of database link ", name, " is not a connection string"),
                  "Write it as for psql: 'host=... port=... dbname=... user=... password=...', or as a URI.");
  }
  create_server_and_mapping(name, options.get());
}

}  // namespace

STREAMS_FUNCTION(create_database_link) {
  const HiddenStatement hidden;
  // Raised here, our own failures pass the callback too.
  pg::call([&] { pg::entry([&] { create_link(fcinfo); }); });
  return pg::kVoid;
}

}  // namespace streams::link
