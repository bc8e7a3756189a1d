// Finds a definition in the table that `index.py` writes.
#include "library/library.h"

#include <stdlib.h>
#include <string.h>

static int compare(const void *name, const void *definition) {
    return strcmp(name, ((const Definition *)definition)->name);
}

const Definition *library_find(const char *name) {
    return bsearch(name, library_definitions, (size_t)library_count, sizeof(Definition), compare);
}
