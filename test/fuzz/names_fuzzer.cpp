// Whatever a user types as a name is either refused with a Failure, or gives a name that parses to itself.
#include <cstdlib>

#include "base/failure.h"
#include "base/names.h"

namespace streams {
namespace {

void check_stable(const std::string& name) {
  if (name.size() > kMaxNameBytes || parse_streams_name(name) != name) std::abort();
}

template <typename Parse>
auto unless_refused(Parse parse, std::string_view text) -> decltype(parse(text)) {
  try {
    return parse(text);
  } catch (const Failure&) {
    return std::nullopt;
  }
}

void parse(std::string_view text) {
  if (const auto name = unless_refused(parse_streams_name, text)) check_stable(*name);
  if (const auto qualified = unless_refused(parse_qualified_name, text)) {
    if (qualified->name.empty() || qualified->name.size() > kMaxNameBytes) std::abort();
    if (qualified->link) check_stable(*qualified->link);
  }
}

}  // namespace
}  // namespace streams

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  streams::parse({data, size});
  return 0;
}
