#pragma once

#include "capture/downstream/source_types.h"
#include "setup/snapshot.h"

namespace streams::setup {

// A snapshot of a downstream capture's source. A temporary slot makes it, and an idle transaction then holds it, so
// that it keeps no WAL.
class DownstreamSnapshot final : public CopySnapshot {
 public:
  using Connection = std::unique_ptr<link::CopyConnection>;

  DownstreamSnapshot(const Route& route, int parallelism) : route_(route), parallelism_(parallelism) {}

  void take(const std::function<void()>& first_look) override;
  void release() override;
  std::vector<std::unique_ptr<TableReader>> readers_of(std::span<const Oid> tables) override;

  // A connection with no transaction open. One that is not given back is closed.
  Connection borrow();
  void give_back(Connection connection) { idle_.push_back(std::move(connection)); }
  // How many ranges of a table the source may read at once.
  std::size_t parallelism() const { return parallelism_; }
  int major_version() const { return holder_->major_version(); }
  const capture::downstream::SourceMeaning& meaning() const { return *meaning_; }
  // Throws a passing failure if the snapshot has been lost.
  void check_held();

 private:
  void await_decoded_commits(const std::string& contents);

  const Route& route_;
  std::size_t parallelism_;
  link::LinkOptions options_;
  std::string application_name_;
  Connection holder_;
  std::vector<Connection> idle_;
  std::optional<capture::downstream::SourceMeaning> meaning_;
};

}  // namespace streams::setup
