#include "scheduler/worker.h" /* RENAMED */
