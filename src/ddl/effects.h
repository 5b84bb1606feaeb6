// What a statement turns out to have made and dropped, and what the captures need done about it.
#pragma once

#include "ddl/subject.h"

namespace streams::ddl {

class Effects {
 public:
  // Collects from now on, in place of any outer statement's.
  Effects();
  Effects(const Effects&) = delete;
  Effects& operator=(const Effects&) = delete;
  ~Effects();

  static void on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument);

  // The table, or its partitions, may have come under a rule.
  void add_moved_table(Oid table);

  // Has dropped() list the objects that the statement drops.
  void watch_drops() { watches_drops_ = true; }
  const std::vector<Subject>& dropped() const { return dropped_; }

  // After the statement. Gives each captured table a key in WAL, and forgets those that are gone.
  void finish();

 private:
  void note_drop(const ObjectAddress& address, int flags);

  Effects* outer_;
  std::vector<Oid> created_;
  std::set<Oid> tables_to_check_;
  bool has_dropped_names_ = false;
  bool watches_drops_ = false;
  std::vector<Subject> dropped_;
};

// The user has set the table's replica identity, so it stays when the table gets a key.
void note_chosen_identity(Oid table);

}  // namespace streams::ddl
