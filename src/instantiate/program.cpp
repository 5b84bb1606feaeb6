#include "pg/server.h"

#include "instantiate/program.h"

#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "pg/compat.h"
#include "pg/wait.h"

namespace streams::instantiate {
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

}  // namespace

std::string run_program(const std::string& name, std::vector<std::string> arguments,
                        std::vector<std::string> environment, std::string_view input) {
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
  while (waitpid(child, &status, WNOHANG) == 0) pg::wait(pg::Milliseconds(5));
  child = 0;
  std::string output = contents_of(files[status == 0 ? 1 : 2]);
  for (const File file : files) pg::call([&] { FileClose(file); });
  if (status == 0) return output;
  // A program that was killed may well succeed next time.
  throw ProgramFailure(
      WIFSIGNALED(status) ? sqlstate::kIoError : sqlstate::kNotReady,
      cat(name, " failed: ", output.substr(output.size() - std::min<std::size_t>(output.size(), 2000))));
}

}  // namespace streams::instantiate
