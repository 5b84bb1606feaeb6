// A read-only state that the extension imposes on a transaction, and that its own code may write under.
#pragma once

namespace streams::pg {

// Either holds until the transaction ends. A transaction that its user has made read-only stays so.
void impose_read_only();
void lift_read_only();

// While one exists, this process writes for the extension, and not for an application.
class OwnWrites {
 public:
  OwnWrites();
  OwnWrites(const OwnWrites&) = delete;
  OwnWrites& operator=(const OwnWrites&) = delete;
  ~OwnWrites();

  static bool is_open();
  // Whether the transaction has changed no row outside of one.
  static bool are_all_of_transaction();

 private:
  bool was_imposed_;
};

void register_read_only_callback();

}  // namespace streams::pg
