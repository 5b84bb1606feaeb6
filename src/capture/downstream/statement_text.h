// Finding, in what a client has sent, the one statement that an event trigger has fired for.
#pragma once

#include "pg/server.h"

#include "capture/downstream/queries.h"
#include "pg/memory.h"

namespace streams::capture::downstream {

struct FoundStatement {
  // Null if it cannot be told, and `refusal` then says why.
  Node* command = nullptr;
  std::string text;
  std::string refusal;
};

// A client's text, which may have several statements. It is parsed once, however many of them fire the trigger.
class ClientText {
 public:
  void set(std::string text);
  // The command is valid until the next call. Needs a transaction.
  FoundStatement find(const queries::Entry& entry);

 private:
  std::string text_;
  std::optional<List*> statements_;
  pg::Arena memory_;
  pg::Arena nested_memory_;
};

// Why running an ALTER TABLE again may give the columns other values; empty if it will not.
std::string unsteady_values(Node* command, const std::set<std::string>& computed_columns);

}  // namespace streams::capture::downstream
