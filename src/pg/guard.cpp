#include "pg/server.h"

#include "pg/guard.h"

namespace streams::pg {
namespace {

// Outlives the catch block, so that raising it skips no destructor.
std::optional<Failure> kept_failure;
std::shared_ptr<ErrorData> kept_server_error;

const char* or_empty(const char* text) { return text != nullptr ? text : ""; }

void keep(std::exception_ptr exception) {
  try {
    std::rethrow_exception(std::move(exception));
  } catch (const ServerError& error) {
    kept_failure = error;
    if (error.activity.empty()) kept_server_error = error.data;
  } catch (const Failure& failure) {
    kept_failure = failure;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    kept_failure.emplace(sqlstate::kInternal, cat("pg_streams: ", error.what()));
  }
  if (!kept_failure->activity.empty()) kept_failure->message = cat(kept_failure->activity, ": ", kept_failure->message);
}

}  // namespace

ServerError::ServerError(std::shared_ptr<ErrorData> original)
    : Failure(unpack_sql_state(original->sqlerrcode), or_empty(original->message), or_empty(original->hint)),
      data(std::move(original)) {
  detail = or_empty(data->detail);
}

void HandlerScope::throw_current_error() const {
  PG_exception_stack = handler_;
  error_context_stack = error_context_;
  MemoryContext home = AllocSetContextCreate(TopMemoryContext, "pg_streams error", ALLOCSET_SMALL_SIZES);
  MemoryContextSwitchTo(home);
  ErrorData* data = CopyErrorData();
  FlushErrorState();
  MemoryContextSwitchTo(memory_);
  throw ServerError({data, [home](ErrorData*) { MemoryContextDelete(home); }});
}

void keep_current_exception() noexcept {
  kept_failure.reset();
  kept_server_error.reset();
  try {
    keep(std::current_exception());
  } catch (...) {
    kept_failure.reset();
  }
}

void raise_kept_exception() {
  if (kept_server_error) ReThrowError(kept_server_error.get());
  if (!kept_failure) ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
  const Failure& failure = *kept_failure;
  const char* state = failure.sqlstate.c_str();
  ereport(ERROR, errcode(MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4])),
          errmsg_internal("%s", failure.message.c_str()),
          failure.detail.empty() ? 0 : errdetail_internal("%s", failure.detail.c_str()),
          failure.hint.empty() ? 0 : errhint("%s", failure.hint.c_str()));
  pg_unreachable();
}

void report(int level, const std::string& message, const std::string& hint) {
  call([&] { ereport(level, errmsg_internal("%s", message.c_str()), hint.empty() ? 0 : errhint("%s", hint.c_str())); });
}

}  // namespace streams::pg
