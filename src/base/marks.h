#include "base/last_write.h" /* RENAMED */
