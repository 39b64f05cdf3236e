#include "recorder/shared/chunk_pool.h"

#include <pthread.h>
#include <sys/mman.h>

#define MIN_BLOCK REEL_KIB(256)
#define HUGE_BLOCK REEL_MIB(2)
#define MIN_ROOM ((size_t)REEL_MAX_RECORD_SIZE + 1)
#define MAX_CHUNK REEL_KIB(256) // Fits the cache while it is sorted, and keeps the steps of a full window small.

enum {
	BLOCKS_PER_WRITER = 32, // At least this many in the budget, for each writer.
	IDLE_SHARE = 4,		// Of the budget; what a burst leaves beyond it goes back to the system.
};

struct reel_pool_block {
	struct reel_chunk_home home;
	struct reel_chunk_pool *pool;	   // Borrowed.
	struct reel_pool_block *next_idle; // Owned.
	uint8_t *bytes;			   // Owned; mapped.
};

struct reel_chunk_pool {
	size_t block_size, max_idle;
	atomic_uint_least64_t account;
	pthread_mutex_t lock;
	struct reel_pool_block *idle; // Owned; the one used last comes first, as it may still be in the cache.
	size_t idle_count;
};

struct reel_chunk_pool *reel_chunk_pool_new(uint64_t budget, size_t writers)
{
	struct reel_chunk_pool *pool = calloc(1, sizeof *pool);
	if (!pool)
		return NULL;
	pool->block_size = MIN_BLOCK;
	while (pool->block_size < HUGE_BLOCK && pool->block_size * 2 * BLOCKS_PER_WRITER <= budget / writers)
		pool->block_size *= 2;
	pool->max_idle = REEL_MAX(2, budget / IDLE_SHARE / pool->block_size);
	pthread_mutex_init(&pool->lock, NULL);
	return pool;
}

static void block_free(struct reel_pool_block *block)
{
	munmap(block->bytes, block->pool->block_size);
	free(block);
}

void reel_chunk_pool_free(struct reel_chunk_pool *pool)
{
	if (!pool)
		return;
	while (pool->idle) {
		struct reel_pool_block *block = pool->idle;
		pool->idle = block->next_idle;
		block_free(block);
	}
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

atomic_uint_least64_t *reel_chunk_pool_account(struct reel_chunk_pool *pool)
{
	return &pool->account;
}

static void return_block(struct reel_chunk_home *home)
{
	struct reel_pool_block *block = REEL_CONTAINER(home, struct reel_pool_block, home);
	struct reel_chunk_pool *pool = block->pool;
	pthread_mutex_lock(&pool->lock);
	bool keep = pool->idle_count < pool->max_idle;
	if (keep) {
		block->next_idle = pool->idle;
		pool->idle = block;
		pool->idle_count++;
	}
	pthread_mutex_unlock(&pool->lock);
	if (!keep)
		block_free(block);
}

/** Aligned to its size, so that the largest blocks can be huge pages: one fault in place of hundreds. */
static uint8_t *map_aligned(size_t size)
{
	uint8_t *wide = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (wide == MAP_FAILED)
		return NULL;
	size_t before = -(uintptr_t)wide & (size - 1);
	if (before)
		munmap(wide, before);
	munmap(wide + before + size, size - before);
	if (size == HUGE_BLOCK)
		madvise(wide + before, size, MADV_HUGEPAGE);
	// In a caller's process, a fork would otherwise make each page of the window fault again.
	madvise(wide + before, size, MADV_DONTFORK);
	return wide + before;
}

static struct reel_pool_block *take_block(struct reel_chunk_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	struct reel_pool_block *block = pool->idle;
	if (block) {
		pool->idle = block->next_idle;
		pool->idle_count--;
	}
	pthread_mutex_unlock(&pool->lock);
	if (!block) {
		block = malloc(sizeof *block);
		if (!block)
			return NULL;
		*block = (struct reel_pool_block){ .home = { .fd = -1, .destroy = return_block }, .pool = pool };
		block->bytes = map_aligned(pool->block_size);
		if (!block->bytes) {
			free(block);
			return NULL;
		}
	}
	atomic_store(&block->home.references, 1);
	return block;
}

uint8_t *reel_chunk_writer_room(struct reel_chunk_writer *writer, size_t *room)
{
	size_t size = writer->pool->block_size;
	if (!writer->block || size - writer->used < MIN_ROOM) {
		reel_chunk_writer_release(writer);
		writer->block = take_block(writer->pool);
		if (!writer->block)
			return NULL;
	}
	*room = REEL_MIN(size - writer->used, MAX_CHUNK);
	return writer->block->bytes + writer->used;
}

struct reel_chunk *reel_chunk_writer_commit(struct reel_chunk_writer *writer, const struct reel_chunk_summary *summary)
{
	struct reel_chunk *chunk = reel_chunk_new(&(struct reel_chunk){
		.summary = *summary,
		.data = writer->block->bytes + writer->used,
		.stored_size = summary->size,
		.home = &writer->block->home,
		.account = &writer->pool->account,
	});
	if (chunk)
		writer->used += reel_align8(summary->size);
	return chunk;
}

void reel_chunk_writer_release(struct reel_chunk_writer *writer)
{
	if (writer->block)
		reel_chunk_home_drop(&REEL_TAKE(writer->block)->home);
	writer->used = 0;
}
