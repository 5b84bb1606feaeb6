#include "pg/server.h"

#include "runtime/parameters.h"

#include "pg/query.h"

namespace streams::runtime {

Parameters::Parameters(std::int32_t process_id) {
  for (const auto& [name, text, number] : pg::query<std::string, std::string, double>(
           "SELECT parameter, value, number FROM streams_catalog.parameter_value WHERE process_id = $1", process_id)) {
    values_.emplace(name, Value{text, number});
  }
}

Scn Parameters::scn(const std::string& name) const {
  return text(name) == "INFINITE" ? core::kEndlessScn : core::parse_scn(text(name));
}

std::set<std::uint32_t> Parameters::transactions(const std::string& name) const {
  std::set<std::uint32_t> ids;
  const std::string& list = text(name);
  for (const char* next = list.data(); next < list.data() + list.size(); ++next) {
    std::uint32_t id = 0;
    next = std::from_chars(next, list.data() + list.size(), id).ptr;
    ids.insert(id);
  }
  return ids;
}

}  // namespace streams::runtime
