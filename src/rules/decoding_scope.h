#pragma once

#include "pg/guard.h"

namespace streams::rules {

// Lets a rule's code run inside logical decoding; elsewhere it does nothing. The code gets a snapshot and may read no
// table. It sees functions as they were when the change was made, or else, with `is_in_present`, as they are now.
class DecodingScope {
 public:
  explicit DecodingScope(bool is_in_present);
  DecodingScope(const DecodingScope&) = delete;
  DecodingScope& operator=(const DecodingScope&) = delete;
  ~DecodingScope();

 private:
  bool is_decoding_ = HistoricSnapshotActive();
  int exceptions_ = std::uncaught_exceptions();
  // What was set aside to see the present.
  Snapshot past_ = nullptr;
  HTAB* past_commands_ = nullptr;
};

}  // namespace streams::rules
