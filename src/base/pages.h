/* Zeroed memory for large tables that are visited at random, where huge pages spare many a page-table walk. */
#pragma once

#include <stddef.h>

/** NULL when memory runs out. */
void *reel_pages_new(size_t size);
/** `size` is what was asked for. */
void reel_pages_free(void *pages, size_t size);
