#pragma once

#include "pg/server.h"

namespace streams::values {

// Checks values against the domains of one column, also those inside arrays and composites. For use inside pg::call.
//
// A constraint that is NOT VALID is left out. The server checks a domain only when a value is cast to it, so an old
// value can reach the source's newest rows: by INSERT ... SELECT, or by an update that moves it to another partition.
class DomainChecks {
 public:
  // `lasting` is the memory for what outlives the call.
  void check(Datum value, bool is_null, Oid type, MemoryContext lasting);

 private:
  struct Domain {
    // domain_check's.
    void* cache = nullptr;
    // Null unless some are to be skipped.
    DomainConstraintRef* constraints = nullptr;
    List* skipped_names = NIL;
  };

  void check_one(Datum value, bool is_null, Oid type, MemoryContext lasting);

  std::map<Oid, Domain> domains_;
};

}  // namespace streams::values
