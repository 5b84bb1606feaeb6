// The settings that can change what an expression gives, and the server's own values for them.
//
// A backend cannot tell those values, since its role's, its database's and its client's replace them. So they are kept
// in shared memory: by the postmaster at its start, and by the launcher after each reload.
#pragma once

#include "pg/guard.h"

namespace streams::pg {

// What else a setting changes.
enum class SettingEffect : std::uint8_t {
  Nothing,
  // How values print or SQL reads, and so whether their text means the same elsewhere.
  Output,
  // What the text of a value in a batch is read as.
  Input,
};

struct ResultSetting {
  const char* name;
  SettingEffect effect = SettingEffect::Nothing;
};

inline constexpr auto kResultSettings = std::to_array<ResultSetting>({
    {"search_path"},
    {"array_nulls", SettingEffect::Input},
    {"bytea_output", SettingEffect::Output},
    {"datestyle", SettingEffect::Output},
    {"default_text_search_config"},
    {"extra_float_digits", SettingEffect::Output},
    {"intervalstyle", SettingEffect::Output},
    {"lc_monetary", SettingEffect::Input},
    {"lc_numeric"},
    {"lc_time"},
    {"quote_all_identifiers", SettingEffect::Output},
    {"standard_conforming_strings", SettingEffect::Output},
    {"timezone"},
    {"timezone_abbreviations"},
    {"transform_null_equals", SettingEffect::Output},
    {"xmlbinary"},
    {"xmloption", SettingEffect::Input},
});

// It comes first, since a text search configuration is found by it.
inline constexpr std::size_t kSearchPathPlace = 0;

// One for each of kResultSettings.
using SettingValues = std::array<std::string, kResultSettings.size()>;

void request_server_settings_memory();
void attach_server_settings();

// For a process that has no database, whose values are the server's.
void publish_server_settings();

SettingValues server_settings();

}  // namespace streams::pg
