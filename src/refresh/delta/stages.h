#include "refresh/stages/storage.h" /* RENAMED */
