#include "pg/server.h"

#include "pg/server_settings.h"

namespace streams::pg {
namespace {

// Only a search_path can be long. This holds 30 names of the greatest length.
constexpr std::size_t kSettingBytes = 2048;

using SettingTexts = std::array<std::array<char, kSettingBytes>, kResultSettings.size()>;

struct SharedSettings {
  slock_t lock;
  SettingTexts texts;
};

SharedSettings* shared_settings = nullptr;

}  // namespace

void request_server_settings_memory() { RequestAddinShmemSpace(sizeof(SharedSettings)); }

void attach_server_settings() {
  bool exists = false;
  shared_settings =
      static_cast<SharedSettings*>(ShmemInitStruct("pg_streams settings", sizeof(SharedSettings), &exists));
  if (exists) return;
  SpinLockInit(&shared_settings->lock);
  publish_server_settings();
}

void publish_server_settings() {
  for (std::size_t i = 0; i < kResultSettings.size(); ++i) {
    const char* value = GetConfigOption(kResultSettings[i].name, false, false);
    SpinLockAcquire(&shared_settings->lock);
    strlcpy(shared_settings->texts[i].data(), value != nullptr ? value : "", kSettingBytes);
    SpinLockRelease(&shared_settings->lock);
  }
}

SettingValues server_settings() {
  SettingValues values;
  std::array<char, kSettingBytes> text;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (std::size_t i = 0; i < values.size(); ++i) {
    SpinLockAcquire(&shared_settings->lock);
    strlcpy(text.data(), shared_settings->texts[i].data(), kSettingBytes);
    SpinLockRelease(&shared_settings->lock);
    values[i] = text.data();
  }
  return values;
}

}  // namespace streams::pg
