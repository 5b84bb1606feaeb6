#include "pg/server.h"

#include "setup/program.h"

#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "link/connect.h"
#include "pg/compat.h"
#include "setup/queries.h"

namespace streams::setup {
namespace {

pid_t child = 0;

void end_child(int /*code*/, Datum /*argument*/) {
  if (child == 0) return;
  kill(child, SIGKILL);
  waitpid(std::exchange(child, 0), nullptr, 0);
}

[[noreturn]] void fail(std::string_view action, int error) {
  throw Failure(error == ENOENT ? sqlstate::kNotReady : sqlstate::kIoError,
                cat("could not ", action, ": ", strerror(error)),
                error == ENOENT ? "Install PostgreSQL's client programs beside the server's." : "");
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::string contents_of(File file) {
  std::string bytes(pg::call([&] { return FileSize(file); }), '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = pg::call([&] {
      return pg::read_file(file, bytes.data() + done, std::min<std::size_t>(bytes.size() - done, INT_MAX),
                           static_cast<off_t>(done));
    });
    if (count <= 0) fail("read a temporary file", errno);
    done += count;
  }
  return bytes;
}

void spawn(std::vector<std::string>& arguments, std::vector<std::string>& environment, std::span<const File> files) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < std::ssize(files); ++i) posix_spawn_file_actions_adddup2(&actions, FileGetRawDesc(files[i]), i);
  const int error = posix_spawn(&child, arguments.front().c_str(), &actions, nullptr, pointers_to(arguments).data(),
                                pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return;
  child = 0;
  fail(cat("run ", arguments.front()), error);
}

// A value that changes whenever the child or its backend is at work. A wait for a lock counts as work.
std::string progress_of(const std::string& application_name) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(child, &clock) == 0) clock_gettime(clock, &used);
  return cat(used.tv_sec, " ", used.tv_nsec, " ", queries::backend_activity(application_name));
}

// Calls `watch` often while the program runs.
std::string run_watched(const std::string& name, std::vector<std::string> arguments,
                        std::vector<std::string> environment, std::string_view input,
                        const std::function<void()>& watch) {
  [[maybe_unused]] static const bool is_hooked = pg::call([] {
    before_shmem_exit(end_child, 0);
    return true;
  });
  std::array<File, 3> files{};
  for (File& file : files) file = pg::call([] { return OpenTemporaryFile(false); });
  if (!input.empty() &&
      pg::call([&] { return pg::write_file(files[0], input.data(), input.size(), 0); }) != std::ssize(input)) {
    fail("write a temporary file", errno);
  }
  arguments.insert(arguments.begin(), std::filesystem::path(my_exec_path).replace_filename(name));
  spawn(arguments, environment, files);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    pg::wait(pg::Milliseconds(5));
    watch();
  }
  child = 0;
  std::string output = contents_of(files[status == 0 ? 1 : 2]);
  for (const File file : files) pg::call([&] { FileClose(file); });
  if (status == 0) return output;
  // A program that was killed may well succeed next time.
  throw ProgramFailure(
      WIFSIGNALED(status) ? sqlstate::kIoError : sqlstate::kNotReady,
      cat(name, " failed: ", output.substr(output.size() - std::min<std::size_t>(output.size(), 2000))));
}

}  // namespace

std::string run_program(const std::string& name, std::vector<std::string> arguments,
                        std::vector<std::string> environment, std::string_view input) {
  return run_watched(name, std::move(arguments), std::move(environment), input, [] {});
}

std::string run_client(const std::string& name, std::vector<std::string> arguments,
                       std::vector<std::string> environment, pg::Milliseconds network_timeout) {
  const std::string application_name = cat("pg_streams ", name, " ", MyProcPid);
  environment.push_back("PGAPPNAME=" + application_name);
  std::string progress;
  auto last_progress = pg::Clock::now();
  auto last_look = last_progress;
  return run_watched(name, std::move(arguments), std::move(environment), {}, [&] {
    if (pg::Clock::now() < last_look + network_timeout / 6) return;
    last_look = pg::Clock::now();
    const std::string before = std::exchange(progress, progress_of(application_name));
    if (progress != before) last_progress = last_look;
    if (last_look - last_progress <= network_timeout) return;
    end_child(0, 0);
    throw link::silence_failure(cat("of ", name), "answer", network_timeout);
  });
}

}  // namespace streams::setup
