#pragma once

namespace streams::pg {

// At load: raises a server error if the running server is a minor release that the library would misread.
void check_minor_release();

}  // namespace streams::pg
