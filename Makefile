PG_CONFIG ?= pg_config
TOP := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
find = $(sort $(shell cd $(TOP) && find $(1) -name '$(2)' ! -name '.*'))

# These goals install what they need, PostgreSQL included, so PGXS may not exist yet.
STANDALONE_GOALS = demo psql test fuzz soak sanitize bench lint format dist
ifneq ($(filter-out $(STANDALONE_GOALS),$(or $(MAKECMDGOALS),all)),)

EXTENSION = dynamic_table
MODULE_big = dynamic_table
OBJS := $(patsubst %.c,%.o,$(call find,src,*.c))
DATA := $(call find,sql,dynamic_table--*.sql)
EXTRA_CLEAN = $(OBJS:.o=.d) pgxs.stamp xlocale.h

REGRESS := $(basename $(notdir $(filter-out $(DATA),$(call find,sql,*.sql))))
REGRESS_OPTS = --load-extension=dynamic_table
ISOLATION := $(basename $(notdir $(call find,test/isolation/specs,*.spec)))
ISOLATION_OPTS = --load-extension=dynamic_table --inputdir=$(TOP)/test/isolation
# The expected output must not depend on how the cluster was initialized.
ENCODING = UTF8
NO_LOCALE = 1

EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(TOP)/dynamic_table.control)

PG_CPPFLAGS = -iquote $(TOP)/src -I$(libpq_srcdir) -MMD -MP -DDT_VERSION='"$(EXTVERSION)"'
SHLIB_LINK_INTERNAL = $(libpq)
PG_CFLAGS = -Wextra -Wformat=2 -Wno-unused-parameter -Wno-sign-compare \
	-Wno-missing-field-initializers
override with_llvm = no

# An out-of-tree build takes sources from the checkout, but never objects built there.
override VPATH =
vpath %.c $(TOP)
vpath %.control $(TOP)

PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's server development files were not found: install them, or set PG_CONFIG)
endif
include $(PGXS)

# conda-forge's servers name a compiler that does not come with them. The system's may lack one of
# its warnings, and glibc has since merged xlocale.h into locale.h.
ifeq ($(shell command -v $(firstword $(shell $(PG_CONFIG) --cc)) 2>/dev/null),)
CC = cc
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
ifeq ($(PORTNAME),linux)
$(OBJS): | xlocale.h
xlocale.h:
	echo '#include <locale.h>' >$@
endif
endif

# An #include looks in its own file's folder and in src/ before the server's headers. So src/a/b/c.h
# hides a/b/c.h from every file, b/c.h from those in src/a, and c.h from those in src/a/b.
without_first_folder = $(patsubst $(firstword $(subst /, ,$(1)))/%,%,$(1))
tails = $(1) $(if $(findstring /,$(1)),$(call tails,$(call without_first_folder,$(1))))
hidden_by = $(wildcard $(addprefix $(includedir_server)/,$(call tails,$(1))))
$(foreach header,$(call find,src,*.h),$(if $(call hidden_by,$(header)), \
	$(error $(header) hides $(call hidden_by,$(header)): rename it)))

OBJ_FOLDERS := $(sort $(dir $(OBJS)))
$(OBJS): $(TOP)/Makefile pgxs.stamp | $(OBJ_FOLDERS)
$(filter %/version.o,$(OBJS)): $(TOP)/dynamic_table.control
$(OBJ_FOLDERS):
	@mkdir -p $@
-include $(OBJS:.o=.d)

# Changes when PG_CONFIG does, so that objects built for one server are not installed in another.
pgxs.stamp: FORCE
	@echo '$(PGXS)' | cmp -s - $@ || echo '$(PGXS)' >$@
.PHONY: FORCE

endif

.PHONY: $(STANDALONE_GOALS)

demo:
	@$(TOP)/tools/install-missing server
	@$(TOP)/tools/python $(TOP)/demo/demo.py

psql:
	@$(TOP)/tools/install-missing server
	@$(TOP)/tools/python $(TOP)/demo/demo.py --psql

# TESTS names suites (regress, isolation, pgtap, pytest, iceberg) or test files. The default is all.
test:
	@$(TOP)/tools/install-missing server test
	@$(TOP)/tools/python $(TOP)/tools/run_tests.py $(TESTS)

# The random queries of `make test`, for longer and from a new seed.
fuzz:
	@$(TOP)/tools/install-missing server test
	@export FUZZ_QUERIES=$${FUZZ_QUERIES:-20000} \
		FUZZ_SEED=$${FUZZ_SEED:-$$(od -An -N4 -tu4 /dev/urandom | tr -d ' ')} && \
		echo "FUZZ_SEED=$$FUZZ_SEED" && \
		$(TOP)/tools/python -m pytest -q --maxfail=1 $(FUZZ_OPTS) \
			$(TOP)/test/python/test_random_queries.py

soak:
	@$(TOP)/tools/install-missing server
	@$(TOP)/tools/python $(TOP)/test/soak/soak.py $(SOAK_OPTS)

# AddressSanitizer cannot see inside a memory context, so use a server with assertions if you can.
sanitize:
	@start=$$(mktemp) && trap 'rm -f $$start' EXIT && \
		cc -shared -fPIC -o $$start $(TOP)/tools/asan_start.c && chmod 755 $$start && \
		SERVER_LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$start" \
		ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1 \
		$(MAKE) -f $(TOP)/Makefile test COPT=-fsanitize=address,undefined \
			TESTS="$(or $(TESTS),regress isolation $(wildcard test/python/test_random_*.py))"

# BENCH names scripts in bench/. A missed target fails the goal, once all have run.
BENCH = refresh shares writers overheads fresh
ICEBERG_PYTHON = PYTHON=$(or $(BUILD_DIR),$(TOP)/build)/iceberg-venv/bin/python PYTHONPATH=$(TOP)/iceberg
bench:
	@$(TOP)/tools/install-missing server $(if $(filter iceberg_%,$(BENCH)),iceberg)
	@status=0; for name in $(BENCH); do \
		echo "=== $$name"; \
		case $$name in iceberg_*) python="$(ICEBERG_PYTHON)" ;; *) python= ;; esac; \
		env $$python $(TOP)/tools/python $(TOP)/bench/$$name.py $(BENCH_OPTS) || status=1; \
	done; exit $$status

lint:
	@$(TOP)/tools/lint

format:
	@$(TOP)/tools/lint --fix

dist:
	@$(TOP)/tools/python $(TOP)/tools/dist.py
