#include "pg/server.h"

#include "runtime/crash_marks.h"

#include <sys/mman.h>

#include <csignal>

#include "runtime/server_start.h"

namespace streams::runtime {
namespace {

struct Mark {
  // Which of the server's starts it was set in; zero if it is free.
  std::atomic<std::uint32_t> start;
  Oid database;
  std::int32_t process_id;
};

std::span<Mark> marks;
std::uint32_t server_start = 0;
Mark* own_mark = nullptr;

void clear_mark(int /*code*/, Datum /*argument*/) { own_mark->start = 0; }

void quit_with_server(SIGNAL_ARGS) {
  own_mark->start = 0;
  SignalHandlerForCrashExit(postgres_signal_arg);
}

}  // namespace

void map_crash_marks() {
  const std::size_t count = 2 * static_cast<std::size_t>(max_worker_processes) + 1;
  void* memory = mmap(nullptr, count * sizeof(Mark), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) ereport(FATAL, errmsg("could not map memory for pg_streams: %m"));
  marks = {static_cast<Mark*>(memory), count};
}

void note_server_start() {
  ++server_start;
  draw_start_token();
}

void set_crash_mark(std::int32_t process_id) {
  for (Mark& mark : marks) {
    std::uint32_t free = 0;
    if (!mark.start.compare_exchange_strong(free, server_start)) continue;
    mark.database = MyDatabaseId;
    mark.process_id = process_id;
    own_mark = &mark;
    pg::call([] { on_proc_exit(clear_mark, 0); });
    pqsignal(SIGQUIT, quit_with_server);
    return;
  }
}

std::vector<std::int32_t> take_crashed_processes() {
  std::vector<std::int32_t> crashed;
  for (Mark& mark : marks) {
    const std::uint32_t start = mark.start;
    if (start == 0 || start == server_start || mark.database != MyDatabaseId) continue;
    crashed.push_back(mark.process_id);
    mark.start = 0;
  }
  return crashed;
}

Failure worker_crash() {
  return {sqlstate::kCrash, "its worker crashed or was killed, which restarted the server",
          "The server's log has the signal. Stop the process if this recurs."};
}

}  // namespace streams::runtime
