// A server built against an old glibc, as conda-forge's is, includes this header, which glibc 2.26 folded into
// <locale.h>. This folder is searched last, so a system that still has the real one uses it.
#pragma once

#include <locale.h>
