#include "base/scn.h"

#include <array>
#include <charconv>
#include <cstdio>

#include "base/failure.h"
#include "base/text.h"

namespace streams {

void append_text(std::string& out, Scn scn) {
  std::array<char, 24> text{};
  const int length = snprintf(text.data(), text.size(), "%X/%X", static_cast<unsigned>(raw(scn) >> 32U),
                              static_cast<unsigned>(raw(scn)));
  out.append(text.data(), length);
}

Scn parse_scn(std::string_view text) {
  const char* end = text.data() + text.size();
  std::uint32_t high = 0;
  std::uint32_t low = 0;
  const auto first = std::from_chars(text.data(), end, high, 16);
  if (first.ec == std::errc{} && first.ptr != end && *first.ptr == '/') {
    const auto second = std::from_chars(first.ptr + 1, end, low, 16);
    if (second.ec == std::errc{} && second.ptr == end) return Scn{std::uint64_t{high} << 32U | low};
  }
  throw Failure(sqlstate::kInvalidParameter, cat("\"", text, "\" is not an SCN"));
}

}  // namespace streams
