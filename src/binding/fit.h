#include "binding/coerce.h" /* RENAMED */
