#include "pg/server.h"

#include "apply/handlers/handler_call.h"

#include "table_code/code_settings.h"
#include "pg/identity.h"
#include "tag/session_tag.h"

namespace streams::apply {
namespace {

constexpr std::string_view kUndefinedFunction = "42883";
constexpr const char* kSetItAgain = "Set the handler again or remove it, and retry the transaction.";

HandlerCall* current_call = nullptr;

class CallScope {
 public:
  explicit CallScope(HandlerCall* call) : outer_(std::exchange(current_call, call)) {}
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() { current_call = outer_; }

 private:
  HandlerCall* outer_;
};

std::string label(const Handler& handler) { return cat("handler ", handler.schema, ".", handler.name); }

const FormData_pg_proc& find_function(const Handler& handler, std::initializer_list<pg::Argument> arguments) {
  std::vector<Oid> types;
  for (const pg::Argument& argument : arguments) types.push_back(argument.type);
  HeapTuple tuple = pg::call([&] {
    return SearchSysCacheCopy3(PROCNAMEARGSNSP, CStringGetDatum(handler.name.c_str()),
                               PointerGetDatum(buildoidvector(types.data(), static_cast<int>(types.size()))),
                               ObjectIdGetDatum(get_namespace_oid(handler.schema.c_str(), true)));
  });
  const auto* function = tuple != nullptr ? reinterpret_cast<Form_pg_proc>(GETSTRUCT(tuple)) : nullptr;
  if (function == nullptr || function->prokind != PROKIND_FUNCTION || function->prorettype != VOIDOID ||
      function->proretset) {
    throw Failure(kUndefinedFunction, cat(label(handler), " has been dropped or has another signature"), kSetItAgain);
  }
  return *function;
}

void check_may_run(const Handler& handler, const FormData_pg_proc& function, Oid user) {
  const auto refuse = [&](std::string_view cause, const char* hint) {
    const char* role = pg::call([&] { return GetUserNameFromId(user, false); });
    throw Failure(sqlstate::kInsufficientPrivilege, cat("apply user ", role, " ", cause), hint);
  };
  if (!handler.may_run) {
    refuse(cat("does not run ", label(handler), ", since the role that set it cannot become that user"), kSetItAgain);
  }
  // Whoever can create in the function's schema could have taken its name.
  if (function.proowner != handler.owner && !pg::call([&] { return has_privs_of_role(function.proowner, user); })) {
    refuse(cat("does not run ", label(handler), ", since its owner has changed"), kSetItAgain);
  }
  if (!pg::call([&] {
        return DatumGetBool(DirectFunctionCall3(has_function_privilege_id_id, ObjectIdGetDatum(user),
                                                ObjectIdGetDatum(function.oid), CStringGetTextDatum("EXECUTE")));
      })) {
    refuse(cat("lacks the EXECUTE privilege on ", label(handler)), "Grant it, and retry the transaction.");
  }
}

void invoke(Oid function_id, std::initializer_list<pg::Argument> arguments) {
  pg::call([&] {
    InvokeFunctionExecuteHook(function_id);
    auto* function = static_cast<FmgrInfo*>(palloc(sizeof(FmgrInfo)));
    fmgr_info(function_id, function);
    auto* call = static_cast<FunctionCallInfo>(palloc0(SizeForFunctionCallInfo(arguments.size())));
    InitFunctionCallInfoData(*call, function, 0, get_typcollation(TEXTOID), nullptr, nullptr);
    for (const pg::Argument& argument : arguments) call->args[call->nargs++] = {argument.value, argument.is_null};
    FunctionCallInvoke(call);
  });
}

}  // namespace

HandlerCall* HandlerCall::current() { return current_call; }

void HandlerCall::run(const Handler& handler, std::initializer_list<pg::Argument> arguments) {
  const FormData_pg_proc& function = find_function(handler, arguments);
  check_may_run(handler, function, context.handlers.user());
  const CallScope scope(this);
  // A tag that the handler sets ends with it.
  const tag::Scope tag(context.tag);
  try {
    pg::run_as(context.handlers.user(), [&] {
      // Its own statements run tables' code, but it must read and write an LCR's text as the stream does.
      table_code::use_code_settings({context.handlers.user(), function.pronamespace}, pg::SettingEffect::Nothing);
      invoke(function.oid, arguments);
    });
  } catch (Failure& failure) {
    if (known_failure && known_failure->sqlstate == failure.sqlstate) {
      failure.oracle_number = known_failure->oracle_number;
    }
    failure.detail += cat(failure.detail.empty() ? "" : " ", "It came from ", label(handler), ".");
    throw;
  }
}

}  // namespace streams::apply
