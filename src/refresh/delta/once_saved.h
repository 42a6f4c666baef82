#include "refresh/stages/once_saved.h" /* RENAMED */
