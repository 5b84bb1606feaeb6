#pragma once

#include <concepts>
#include <string>
#include <string_view>

namespace streams {

inline void append_text(std::string& out, std::string_view part) { out += part; }

template <std::integral Number>
void append_text(std::string& out, Number part) {
  out += std::to_string(part);
}

// Joins strings, numbers and anything else with an append_text overload.
template <typename... Parts>
std::string cat(const Parts&... parts) {
  std::string out;
  (append_text(out, parts), ...);
  return out;
}

}  // namespace streams
