#include "recorder/shared/slab.h"

#include <pthread.h>
#include <sys/mman.h>

#define MIN_SLAB REEL_KIB(256)
#define HUGE_SLAB REEL_MIB(2)
#define MIN_ROOM ((size_t)REEL_MAX_RECORD_SIZE + 1)
#define MAX_CHUNK REEL_KIB(256) // Fits the cache while it is sorted, and keeps the steps of a full window small.

enum {
	SLABS_PER_WRITER = 32, // At least this many in the budget, for each writer.
	IDLE_SHARE = 4,	       // Of the budget; what a burst leaves beyond it goes back to the system.
};

struct reel_slab {
	struct reel_chunk_home home;
	struct reel_slab_pool *pool; // Borrowed.
	struct reel_slab *next_idle; // Owned.
	uint8_t *bytes;		     // Owned; mapped.
};

struct reel_slab_pool {
	size_t slab_size, max_idle;
	atomic_uint_least64_t account;
	pthread_mutex_t lock;
	struct reel_slab *idle; // Owned; the one used last comes first, as it may still be in the cache.
	size_t idle_count;
};

struct reel_slab_pool *reel_slab_pool_new(uint64_t budget, size_t writers)
{
	struct reel_slab_pool *pool = calloc(1, sizeof *pool);
	if (!pool)
		return NULL;
	pool->slab_size = MIN_SLAB;
	while (pool->slab_size < HUGE_SLAB && pool->slab_size * 2 * SLABS_PER_WRITER <= budget / writers)
		pool->slab_size *= 2;
	pool->max_idle = REEL_MAX(2, budget / IDLE_SHARE / pool->slab_size);
	pthread_mutex_init(&pool->lock, NULL);
	return pool;
}

static void slab_free(struct reel_slab *slab)
{
	munmap(slab->bytes, slab->pool->slab_size);
	free(slab);
}

void reel_slab_pool_free(struct reel_slab_pool *pool)
{
	if (!pool)
		return;
	while (pool->idle) {
		struct reel_slab *slab = pool->idle;
		pool->idle = slab->next_idle;
		slab_free(slab);
	}
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

atomic_uint_least64_t *reel_slab_pool_account(struct reel_slab_pool *pool)
{
	return &pool->account;
}

static void return_slab(struct reel_chunk_home *home)
{
	struct reel_slab *slab = REEL_CONTAINER(home, struct reel_slab, home);
	struct reel_slab_pool *pool = slab->pool;
	pthread_mutex_lock(&pool->lock);
	bool keep = pool->idle_count < pool->max_idle;
	if (keep) {
		slab->next_idle = pool->idle;
		pool->idle = slab;
		pool->idle_count++;
	}
	pthread_mutex_unlock(&pool->lock);
	if (!keep)
		slab_free(slab);
}

/** Aligned to its size, so that the largest slabs can be huge pages: one fault in place of hundreds. */
static uint8_t *map_aligned(size_t size)
{
	uint8_t *wide = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (wide == MAP_FAILED)
		return NULL;
	size_t before = -(uintptr_t)wide & (size - 1);
	if (before)
		munmap(wide, before);
	munmap(wide + before + size, size - before);
	if (size == HUGE_SLAB)
		madvise(wide + before, size, MADV_HUGEPAGE);
	// In a caller's process, a fork would otherwise make each page of the window fault again.
	madvise(wide + before, size, MADV_DONTFORK);
	return wide + before;
}

static struct reel_slab *take_slab(struct reel_slab_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	struct reel_slab *slab = pool->idle;
	if (slab) {
		pool->idle = slab->next_idle;
		pool->idle_count--;
	}
	pthread_mutex_unlock(&pool->lock);
	if (!slab) {
		slab = malloc(sizeof *slab);
		if (!slab)
			return NULL;
		*slab = (struct reel_slab){ .home = { .fd = -1, .destroy = return_slab }, .pool = pool };
		slab->bytes = map_aligned(pool->slab_size);
		if (!slab->bytes) {
			free(slab);
			return NULL;
		}
	}
	atomic_store(&slab->home.references, 1);
	return slab;
}

uint8_t *reel_slab_room(struct reel_slab_writer *writer, size_t *room)
{
	size_t size = writer->pool->slab_size;
	if (!writer->slab || size - writer->used < MIN_ROOM) {
		reel_slab_writer_release(writer);
		writer->slab = take_slab(writer->pool);
		if (!writer->slab)
			return NULL;
	}
	*room = REEL_MIN(size - writer->used, MAX_CHUNK);
	return writer->slab->bytes + writer->used;
}

struct reel_chunk *reel_slab_commit(struct reel_slab_writer *writer, const struct reel_chunk_summary *summary)
{
	struct reel_chunk *chunk = reel_chunk_new(&(struct reel_chunk){
		.summary = *summary,
		.data = writer->slab->bytes + writer->used,
		.stored_size = summary->size,
		.home = &writer->slab->home,
		.account = &writer->pool->account,
	});
	if (chunk)
		writer->used += reel_align8(summary->size);
	return chunk;
}

void reel_slab_writer_release(struct reel_slab_writer *writer)
{
	if (writer->slab)
		reel_chunk_home_drop(&REEL_TAKE(writer->slab)->home);
	writer->used = 0;
}
