#include "compiler/passes/dependencies.h" /* RENAMED */
