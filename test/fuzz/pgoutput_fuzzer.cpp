// Whatever a source sends is either refused with a Failure, or gives values that lie within it.
#include <cstdlib>

#include "base/failure.h"
#include "format/pgoutput.h"

namespace streams::format::pgoutput {
namespace {

void check_within(std::span<const Value> row, std::string_view message) {
  for (const Value& value : row) {
    if (value.state != Value::State::Present) continue;
    if (value.data < message.data() || value.data + value.size > message.data() + message.size()) std::abort();
  }
}

template <typename Read>
void unless_refused(Read read) {
  try {
    read();
  } catch (const Failure&) {
  }
}

// The input is a series of messages, each after a byte with its length.
void read_all(std::string_view input) {
  Reader reader;
  while (!input.empty()) {
    // A copy, so that reading past its end is caught.
    const std::string_view part = input.substr(1, static_cast<unsigned char>(input.front()));
    const std::vector<char> copy(part.begin(), part.end());
    const std::string_view message(copy.data(), copy.size());
    input.remove_prefix(1 + message.size());
    unless_refused([&] { read_frame(message); });
    unless_refused([&] {
      std::vector<Value> row;
      if (read_copied_row(message, 2, row)) check_within(row, message);
    });
    unless_refused([&] {
      const Message read = reader.read(message);
      if (const auto* row = std::get_if<Row>(&read)) {
        check_within(row->old_row, message);
        check_within(row->new_row, message);
      }
    });
  }
}

}  // namespace
}  // namespace streams::format::pgoutput

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  streams::format::pgoutput::read_all({data, size});
  return 0;
}
