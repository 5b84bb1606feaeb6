// Fills tables from one snapshot. This process reads, which is the cheap half, and deals the ranges out to several
// connections, whose backends write and then build the indexes.
//
// A step stays here until the destination has answered it, and may be repeated there, so a broken link costs only a
// second sending of the steps in flight.
#pragma once

#include <list>

#include "setup/snapshot.h"
#include "setup/row_digest.h"

namespace streams::setup {

struct TableCopy {
  // A small table begins as Whole, which is Opening, Reading and Closing in one step. Only a repair has Summing,
  // and only a large table ListingIndexes and BuildingIndexes.
  enum class Stage { Whole, Opening, Summing, Reading, ListingIndexes, BuildingIndexes, Closing, GivingUp, Over };

  std::int32_t copy_id = 0;
  std::string load_id;
  std::unique_ptr<TableReader> reader;
  Stage stage = Stage::Opening;
  int ranges = 0;
  int unanswered = 0;
  std::int64_t bytes = 0;
  std::string waiting_for{};
  std::string error{};
  pg::Clock::time_point next_report{};
  // The destination's statements that are still to be started.
  std::deque<std::int64_t> index_builds{};
  // For a repair.
  std::optional<SourceDigest> digest{};
  std::optional<std::string> destination_sums{};
};

class Copier {
 public:
  Copier(SetUp& set_up, const CopySnapshot& snapshot, int parallelism);

  // Returns when each table is DONE or in ERROR, or is PENDING again because it needs a newer snapshot.
  void run(std::vector<TableCopy>& tables);

 private:
  struct Step {
    TableCopy* table;
    TableCopy::Stage stage;
    // Of a range, or of the statement that builds an index.
    std::int64_t number = 0;
    std::string pack{};
  };

  struct Channel {
    std::unique_ptr<link::Session> connection;
    std::optional<Step> step;
  };

  bool plan_step();
  bool plan_step(TableCopy& table);
  bool sum_rows(TableCopy& table);
  bool read_range(TableCopy& table);
  void add_step(TableCopy& table, std::int64_t number = 0, std::string pack = {});
  void send(Channel& channel);
  bool collect(Channel& channel);
  void take_answer(const Step& step, const std::optional<std::string>& answer);
  void take_failure(Channel& channel, const Failure& failure);
  void record(TableCopy& table, CopyStatus status) const;
  void await_answers() const;

  SetUp& set_up_;
  const CopySnapshot& snapshot_;
  std::vector<Channel> channels_;
  std::list<TableCopy*> tables_;
  std::deque<Step> ready_;
  std::optional<pg::Clock::time_point> down_since_;
  pg::Clock::time_point next_connection_;
};

}  // namespace streams::setup
