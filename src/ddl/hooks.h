#include "ddl/dispatch.h" /* RENAMED */
