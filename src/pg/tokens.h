#pragma once

#include "pg/server.h"

namespace streams::pg {

struct Token {
  std::size_t start;
  // A word in lower case, or else the first character.
  std::string word;
  std::optional<std::string> literal;
};

// The server's scanner knows what is inside a string or a comment.
std::vector<Token> tokens_of(const std::string& sql);

}  // namespace streams::pg
