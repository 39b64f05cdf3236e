#include "base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/arith.h"

#define HUGE_PAGE REEL_MIB(2)

/* A sanitizer sees overruns only in memory from its allocator. */
static bool is_mapped(size_t size)
{
#ifdef __SANITIZE_ADDRESS__
	size = 0;
#endif
	return size >= HUGE_PAGE;
}

static size_t whole_pages(size_t size)
{
	return (size + HUGE_PAGE - 1) & ~(HUGE_PAGE - 1);
}

void *reel_pages_new(size_t size)
{
	if (!is_mapped(size))
		return calloc(1, size ? size : 1);
	void *pages = mmap(NULL, whole_pages(size), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED)
		return NULL;
	madvise(pages, whole_pages(size), MADV_HUGEPAGE);
	return pages;
}

void reel_pages_free(void *pages, size_t size)
{
	if (!is_mapped(size))
		free(pages);
	else if (pages)
		munmap(pages, whole_pages(size));
}
