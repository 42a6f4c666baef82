#include "scheduler/launcher.h" /* RENAMED */
