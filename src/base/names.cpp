#include "base/names.h"

#include <algorithm>
#include <utility>

#include "base/failure.h"
#include "base/text.h"

namespace streams {
namespace {

constexpr std::string_view kSpaces = " \t\n\r\f\v";
constexpr std::string_view kStreamsNameForm = "Write a name such as hq_capture or hq.example.com.";
constexpr std::string_view kQualifiedForm =
    "Write [owner.]name[@link], such as strmadmin.apply_queue@east.example.com.";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

bool is_forbidden(char c) { return c == '"' || c == '@' || c == '\x7f' || static_cast<unsigned char>(c) < ' '; }

char to_upper(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; }

class Parser {
 public:
  Parser(std::string_view text, std::string_view form) : text_(text), form_(form), rest_(trimmed(text)) {}

  bool at_end() const { return rest_.empty(); }

  bool skip(char expected) {
    if (!rest_.starts_with(expected)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // The text up to the next dot or @ outside quotes.
  std::string part() {
    rest_ = trimmed(rest_);
    std::string result = skip('"') ? quoted_part() : bare_part();
    rest_ = trimmed(rest_);
    if (!at_end() && rest_.front() != '.' && rest_.front() != '@') refuse("quotes must enclose a whole part of it");
    if (result.empty()) refuse("a part of it is empty");
    check_length(result);
    return result;
  }

  // All that is left, as one Streams name.
  std::string dotted_name() {
    std::string joined = part();
    while (skip('.')) joined += cat(".", part());
    if (!at_end()) refuse("it has an @ where no link can follow");
    return folded(joined);
  }

  // Quotes protect nothing here: views show names without them, and what they show must parse to the same name.
  std::string folded(std::string_view name) const {
    std::string result;
    for (std::size_t start = 0; start <= name.size();) {
      const std::size_t end = std::min(name.find('.', start), name.size());
      const std::string_view piece = trimmed(name.substr(start, end - start));
      if (piece.empty()) refuse("a part of it is empty");
      result += cat(start == 0 ? "" : ".", piece);
      start = end + 1;
    }
    if (std::ranges::any_of(result, is_forbidden)) refuse("it holds a double quote, an @ or a control character");
    check_length(result);
    std::ranges::transform(result, result.begin(), to_upper);
    return result;
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw Failure(sqlstate::kInvalidName, cat("invalid name '", text_, "': ", cause), std::string(form_));
  }

 private:
  std::string_view take_until(std::string_view stops) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string bare_part() { return std::string(trimmed(take_until(".@\""))); }

  std::string quoted_part() {
    std::string result;
    while (true) {
      result += take_until("\"");
      if (!skip('"')) refuse("a quote is not closed");
      if (!skip('"')) return result;
      result += '"';
    }
  }

  void check_length(std::string_view name) const {
    if (name.size() <= kMaxNameBytes) return;
    throw Failure(sqlstate::kInvalidName, cat("invalid name '", text_, "': it is too long"),
                  cat("A name has at most ", kMaxNameBytes, " bytes."));
  }

  std::string_view text_;
  std::string_view form_;
  std::string_view rest_;
};

}  // namespace

std::optional<std::string> parse_streams_name(std::string_view text) {
  Parser parser(text, kStreamsNameForm);
  if (parser.at_end()) return std::nullopt;
  return parser.dotted_name();
}

std::optional<QualifiedName> parse_qualified_name(std::string_view text) {
  Parser parser(text, kQualifiedForm);
  if (parser.at_end()) return std::nullopt;
  QualifiedName result;
  std::string name = parser.part();
  if (parser.skip('.')) result.owner = std::exchange(name, parser.part());
  result.name = parser.folded(name);
  if (parser.skip('@')) result.link = parser.dotted_name();
  if (!parser.at_end()) parser.refuse("it has too many dots");
  return result;
}

}  // namespace streams
