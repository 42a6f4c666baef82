PG_CONFIG ?= pg_config
TOP := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
find = $(sort $(patsubst $(TOP)/%,%,$(wildcard $(addprefix $(TOP)/,$(1)))))

# These goals install what they need, PostgreSQL included, so PGXS may not exist yet.
STANDALONE_GOALS = demo psql test fuzz soak sanitize bench lint format
ifneq ($(filter-out $(STANDALONE_GOALS),$(or $(MAKECMDGOALS),all)),)

EXTENSION = dynamic_table
MODULE_big = dynamic_table
OBJS := $(patsubst %.c,%.o,$(call find,src/*.c src/*/*.c src/*/*/*.c))
DATA := $(call find,sql/dynamic_table--*.sql)
EXTRA_CLEAN = $(OBJS:.o=.d)

REGRESS := $(basename $(notdir $(filter-out $(DATA),$(call find,sql/*.sql))))
REGRESS_OPTS = --load-extension=dynamic_table
ISOLATION := $(basename $(notdir $(call find,test/isolation/specs/*.spec)))
ISOLATION_OPTS = --load-extension=dynamic_table --inputdir=$(TOP)/test/isolation

EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(TOP)/dynamic_table.control)

PG_CPPFLAGS = -iquote $(TOP)/src -MMD -MP -DDT_VERSION='"$(EXTVERSION)"'
PG_CFLAGS = -Wextra -Wformat=2 -Wno-unused-parameter -Wno-sign-compare \
	-Wno-missing-field-initializers
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's server development files were not found: install them, or set PG_CONFIG)
endif
include $(PGXS)

# src/catalog/ shares its include prefix with the server's catalog/, so file names must differ.
SHADOWED := $(wildcard $(patsubst src/%,$(includedir_server)/%,$(call find,src/*.h src/*/*.h)))
ifneq ($(SHADOWED),)
$(error a header in src/ hides $(SHADOWED): rename it)
endif

# An out-of-tree build takes sources from the checkout, but never objects built there.
VPATH =
vpath %.c $(TOP)
vpath %.control $(TOP)
$(OBJS): $(TOP)/Makefile | $(sort $(dir $(OBJS)))
src/base/version.o: $(TOP)/dynamic_table.control
$(sort $(dir $(OBJS))):
	@mkdir -p $@
-include $(OBJS:.o=.d)

endif

.PHONY: $(STANDALONE_GOALS)

demo:
	@$(TOP)/tools/install-missing server psycopg
	@$(TOP)/tools/python $(TOP)/demo/demo.py

psql:
	@$(TOP)/tools/install-missing server psycopg
	@$(TOP)/tools/python $(TOP)/demo/demo.py --psql

# TESTS names suites (regress, isolation, pgtap, pytest) or test files. The default is everything.
test:
	@$(TOP)/tools/install-missing server psycopg test
	@$(TOP)/tools/python $(TOP)/tools/run_tests.py $(TESTS)

# The random queries of `make test`, for longer and from a new seed.
fuzz:
	@$(TOP)/tools/install-missing server psycopg test
	@export FUZZ_QUERIES=$${FUZZ_QUERIES:-20000} \
		FUZZ_SEED=$${FUZZ_SEED:-$$(od -An -N4 -tu4 /dev/urandom | tr -d ' ')} && \
		echo "FUZZ_SEED=$$FUZZ_SEED" && \
		$(TOP)/tools/python -m pytest -q --maxfail=1 $(FUZZ_OPTS) \
			$(TOP)/test/python/test_random_queries.py

soak:
	@$(TOP)/tools/install-missing server psycopg
	@$(TOP)/tools/python $(TOP)/test/soak/soak.py $(SOAK_OPTS)

# AddressSanitizer cannot see inside a memory context, so use a server with assertions if you can.
sanitize:
	@SERVER_LD_PRELOAD=$$(cc -print-file-name=libasan.so) \
		ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1 \
		$(MAKE) -f $(TOP)/Makefile test COPT=-fsanitize=address,undefined \
			BUILD_DIR=$(or $(BUILD_DIR),$(TOP)/build)/sanitize \
			TESTS="$(or $(TESTS),regress isolation test/python/test_random_queries.py)"

# BENCH names scripts in bench/. A missed target fails the goal, once all have run.
BENCH = refresh shares writers overheads fresh
bench:
	@$(TOP)/tools/install-missing server psycopg
	@status=0; for name in $(BENCH); do \
		echo "=== $$name"; \
		$(TOP)/tools/python $(TOP)/bench/$$name.py $(BENCH_OPTS) || status=1; \
	done; exit $$status

lint:
	@$(TOP)/tools/lint

format:
	@$(TOP)/tools/lint --fix
