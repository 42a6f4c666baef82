#include "scheduler/on_ddl.h" /* RENAMED */
