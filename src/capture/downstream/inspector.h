// Keeps a source's publication in line with the capture's rules, and finds what DDL has done to its tables.
//
// An *inspection* publishes what is wanted, reads the facts of the tables, and writes a mark into the source's WAL. It
// stores the facts that have changed under the mark's SCN, and they take effect when the stream gets there. So reading
// the same WAL again gives the same LCRs.
//
// A table that was just published counts only once the transactions that were open then have ended, since the source
// leaves out their earlier changes.
#pragma once

#include "pg/server.h"

#include "capture/downstream/source_link.h"

namespace streams::capture::downstream {

class Inspector {
 public:
  struct Outcome {
    // False if it must be repeated soon.
    bool is_done = false;
    // The SCN of the facts that it has stored, if any.
    Scn found_at = kNoScn;
  };

  Inspector(std::int32_t capture_id, SourceLink& source) : capture_id_(capture_id), source_(source) {}

  // Call it between transactions, with the SCN up to which the stream has been read. It never waits long.
  Outcome inspect(Scn position);

 private:
  // These return what they wait for; empty for nothing.
  std::string publish(const queries::Plan& plan, Scn position);
  std::string record(const queries::Plan& plan, Outcome& outcome);

  std::int32_t capture_id_;
  SourceLink& source_;
  std::optional<std::string> helper_script_;
  std::string trouble_;
  // Whether a table that seems unwanted may still be published, until the stream has told what became of it.
  bool has_kept_ = true;
  // Of the source's catalog and of the rules, when they were last found in order.
  std::string version_;
  // The memberships that wait for older transactions, and the first transaction that is not one of those.
  std::string settling_;
  std::optional<std::string> settling_bound_;
};

}  // namespace streams::capture::downstream
