#include "pg/server.h"

#include "pg/tokens.h"

#include "pg/guard.h"

namespace streams::pg {

std::vector<Token> tokens_of(const std::string& sql) {
  core_yy_extra_type state;
  core_yyscan_t scanner = pg::call([&] { return scanner_init(sql.c_str(), &state, &ScanKeywords, ScanKeywordTokens); });
  std::vector<Token> tokens;
  core_YYSTYPE value;
  YYLTYPE location = 0;
  while (pg::call([&] { return core_yylex(&value, &location, scanner); }) != 0) {
    const char* text = sql.c_str() + location;
    std::size_t length = 0;
    while (std::isalnum(static_cast<unsigned char>(text[length])) != 0 || text[length] == '_') ++length;
    std::string word(text, std::max<std::size_t>(length, 1));
    std::ranges::transform(word, word.begin(), pg_ascii_tolower);
    tokens.push_back({static_cast<std::size_t>(location), std::move(word),
                      *text == '\'' ? std::optional<std::string>(value.str) : std::nullopt});
  }
  pg::call([&] { scanner_finish(scanner); });
  return tokens;
}

}  // namespace streams::pg
