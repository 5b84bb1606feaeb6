#pragma once

#include "base/disk_space.h"

namespace streams::pg {

// Of the file system that has this path, less pg_streams.reserved_disk_space. One that tells no size counts as endless.
DiskSpace disk_space_at(const char* path);

}  // namespace streams::pg
