// The statements other than row changes that a stamped table must treat differently.
#pragma once

#include "pg/hooks.h"

namespace streams::stamps {

// False for an apply's, and for a tagged connection's. Those stay in this database, and keep the stamps that they give.
bool is_applications_write();

// A utility step. A COPY with no column list gets one, so that its files need have no stamps.
void leave_stamps_out_of_copy(const pg::UtilityCall& utility);

// An object access step.
void refuse_truncate(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument);

}  // namespace streams::stamps
