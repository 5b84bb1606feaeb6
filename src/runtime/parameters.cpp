#include "pg/server.h"

#include "runtime/parameters.h"
#include "runtime/queries.h"

namespace streams::runtime {

Parameters::Parameters(std::int32_t process_id) {
  for (const queries::Parameter& row : queries::parameters(process_id))
    values_.emplace(row.name, Value{row.text, row.number});
}

Scn Parameters::scn(const std::string& name) const {
  return text(name) == "INFINITE" ? kEndlessScn : parse_scn(text(name));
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
