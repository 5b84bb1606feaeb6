# PGXS build: make && make install && make installcheck. PG_CONFIG chooses the server.
# Out of tree: make -f /path/to/Makefile. WERROR=1 makes warnings errors; SANITIZE=1 adds ASan and UBSan.

PG_CONFIG ?= pg_config

# Sources are named by their full path instead of through VPATH, which would also find the objects of an in-tree
# build, perhaps made for another server.
override srcdir := $(or $(VPATH),$(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST)))))
override VPATH =

sources := $(sort $(shell find $(srcdir)/src -name '*.cpp'))
folders := $(sort $(foreach source,$(sources:$(srcdir)/src/%=%),$(firstword $(subst /, ,$(source)))))
script_parts := $(addprefix $(srcdir)/src/,$(shell grep '^[a-z]' $(srcdir)/control/install_order.txt))
version := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(srcdir)/control/pg_streams.control)
install_script := pg_streams--$(version).sql
upgrades := $(srcdir)/control/upgrades
releases := $(notdir $(patsubst %/,%,$(dir $(wildcard $(upgrades)/*/tables))))

MODULE_big = pg_streams
OBJS = $(folders:=.o)
SHLIB_LINK = $(libpq) -llz4 -lstdc++ -lm

# EXTENSION would look for the control file in the top folder.
MODULEDIR = extension
DATA = control/pg_streams.control
DATA_built = $(install_script) $(releases:%=pg_streams--%--$(version).sql)

REGRESS = $(sort $(basename $(notdir $(wildcard $(srcdir)/sql/*.sql))))
REGRESS_OPTS = --encoding=UTF8 --no-locale

EXTRA_CLEAN = $(OBJS:.o=.d) precompiled.h precompiled.h.gch precompiled.h.d

comma := ,
PG_CXXFLAGS = -std=c++20 -O2 -g1 -Wall -Wextra -fvisibility=hidden -fvisibility-inlines-hidden -MMD -MP
PG_CXXFLAGS += $(if $(WERROR),-Werror)
# The sanitizers make GCC warn of values that are set.
PG_CXXFLAGS += $(if $(SANITIZE),-O1 -fsanitize=address$(comma)undefined -fno-sanitize-recover=all -Wno-maybe-uninitialized)

# The bitcode build ignores PG_CXXFLAGS.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# A binary distribution may name the compiler it was built with, which need not be installed here.
ifeq ($(shell command -v $(firstword $(CXX))),)
CC = gcc
CXX = g++
endif

# GCC 12 lacks the first for C++; the second would make the warnings depend on the server's version.
override CXXFLAGS := $(filter-out -fexcess-precision=% -Wshadow=%,$(CXXFLAGS))
# The C driver only links, and may not know the warnings of the server's own compiler.
override CFLAGS := $(filter-out -W%,$(CFLAGS))

server_dirs := $(includedir_server) $(includedir_internal) $(filter-out /usr/include,$(includedir))
server_cppflags := $(addprefix -isystem ,$(server_dirs)) -I$(srcdir)/src -idirafter $(srcdir)/src/pg/fallback \
  $(filter-out -O% -I. -I$(srcdir) $(addprefix -I,$(server_dirs)),$(CPPFLAGS))

# A folder of src/ is compiled as one unit, with its subfolders. That takes half the time and lets its files inline
# each other. Depending on the folders notices a file that was added or removed.
.SECONDEXPANSION:
$(OBJS): %.o: $$(shell find $(srcdir)/src/$$* -type d) $(srcdir)/Makefile precompiled.h.gch
	printf '#include "%s"\n' $(filter $(srcdir)/src/$*/%,$(sources)) | \
	  $(CXX) $(CXXFLAGS) $(server_cppflags) -Winvalid-pch -include precompiled.h -x c++ -c -o $@ -

# A wrapper, since GCC warns of "#pragma once" in the file that it is asked to compile.
precompiled.h:
	echo '#include "pg/server.h"' > $@

precompiled.h.gch: precompiled.h $(srcdir)/Makefile $(includedir_server)/pg_config.h
	$(CXX) $(CXXFLAGS) $(server_cppflags) -x c++-header -o $@ $<

join_sql = awk 'FNR == 1 && NR > 1 { print "" } { print }' $(1) < /dev/null

$(install_script): $(script_parts) $(srcdir)/control/install_order.txt
	$(call join_sql,$(script_parts)) > $@

# See control/upgrades/README.md.
pg_streams--%--$(version).sql: $(install_script) $(shell find $(upgrades))
	{ $(call join_sql,$(upgrades)/begin.sql $(sort $(wildcard $(upgrades)/$*/tables/*.sql))); \
	  echo 'SELECT streams_upgrade.redefine($$install_script$$'; grep -v '^\\echo' $<; echo '$$install_script$$);'; \
	  $(call join_sql,$(sort $(wildcard $(upgrades)/$*/data/*.sql)) $(upgrades)/end.sql); } > $@

-include $(OBJS:.o=.d) precompiled.h.d
