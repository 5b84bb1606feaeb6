#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "format/lcr.h"

namespace streams::format {

// What must be known of a run of records to frame it as a batch.
struct ChunkSummary {
  std::vector<std::shared_ptr<const Table>> tables;
  std::uint32_t change_count = 0;
  bool has_pieces = false;
  bool has_control_messages = false;
};

// Encoded changes on their way into a batch. Records name tables by Table::id, so they can move between batches.
class Chunk {
 public:
  struct Mark {
    std::size_t bytes = 0;
    std::uint32_t change_count = 0;
  };

  std::string_view records() const { return {buffer_.data(), size_}; }
  const ChunkSummary& summary() const { return summary_; }
  Mark mark() const { return {size_, summary_.change_count}; }
  bool is_full() const;

  void add(const Transaction& transaction);

  // Large values go ahead of their change, in pieces. `make_room` is called whenever the chunk is full.
  void add(const Change& change, const std::function<void()>& make_room);

  void add(const ControlMessage& message, const std::function<void()>& make_room);

  void add(std::string_view records, const ChunkSummary& summary);

  // Forgets what came after the mark.
  void cut(Mark mark);

  // Forgets what came before the mark.
  void drop_front(Mark mark);

  void clear();

 private:
  char* reserve(std::size_t bytes);
  void finish_record(const char* end) { size_ = end - buffer_.data(); }
  void use(const Table& table);
  void add_pieces(const Value& value, const std::function<void()>& make_room);

  std::string buffer_;
  std::size_t size_ = 0;
  ChunkSummary summary_;
  // By table id: the end of the records when the table was last used.
  std::unordered_map<std::uint32_t, std::size_t> last_use_;
  std::size_t table_bytes_ = 0;
};

}  // namespace streams::format
