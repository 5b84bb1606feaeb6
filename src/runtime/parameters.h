#pragma once

#include "pg/guard.h"

namespace streams::runtime {

// A process's parameters, by their names in upper case, as they were when this was made.
class Parameters {
 public:
  Parameters() = default;
  explicit Parameters(std::int32_t process_id);

  const std::string& text(const std::string& name) const { return values_.at(name).text; }
  bool flag(const std::string& name) const { return text(name) == "Y"; }
  // INFINITE is infinity, and kEndlessScn.
  double number(const std::string& name) const { return values_.at(name).number; }
  Scn scn(const std::string& name) const;
  std::set<std::uint32_t> transactions(const std::string& name) const;

 private:
  struct Value {
    std::string text;
    double number;
  };

  std::map<std::string, Value> values_;
};

}  // namespace streams::runtime
