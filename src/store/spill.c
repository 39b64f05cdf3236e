#include "store/spill.h"

#include <fcntl.h>
#include <stdatomic.h>

#include "base/vec.h"
#include "os/io.h"

#define BLOCK_SIZE REEL_MIB(1)
#define MOST_BLOCKS_IN_MEMORY 128
#define FILE_NAME "a temporary file"

struct reel_spill {
	REEL_VEC(uint8_t *) blocks; // Owned. NULL for a block that lies in the file, at its own offset.
	size_t discarded_blocks;
	uint64_t size;
	int fd; // Owned; -1 until it is needed.
};

static atomic_size_t blocks_in_memory;

struct reel_spill *reel_spill_new(void)
{
	struct reel_spill *spill = calloc(1, sizeof *spill);
	if (spill)
		spill->fd = -1;
	return spill;
}

static void free_block(uint8_t **block)
{
	blocks_in_memory -= *block != NULL;
	free(REEL_TAKE(*block));
}

void reel_spill_free(struct reel_spill *spill)
{
	if (!spill)
		return;
	REEL_EACH(block, &spill->blocks)
		free_block(block);
	reel_vec_release(&spill->blocks);
	reel_auto_close(&spill->fd);
	free(spill);
}

uint64_t reel_spill_size(const struct reel_spill *spill)
{
	return spill->size;
}

static struct reel_error *add_block(struct reel_spill *spill)
{
	REEL_TRY_ALLOC(reel_vec_reserve(&spill->blocks, spill->blocks.count + 1));
	uint8_t *block = blocks_in_memory < MOST_BLOCKS_IN_MEMORY ? malloc(BLOCK_SIZE) : NULL;
	if (!block && spill->fd < 0)
		REEL_TRY(reel_io_temporary(&spill->fd));
	blocks_in_memory += block != NULL;
	spill->blocks.items[spill->blocks.count++] = block;
	return NULL;
}

struct reel_error *reel_spill_append(struct reel_spill *spill, const void *data, size_t size)
{
	for (size_t done = 0, part; done < size; done += part, spill->size += part) {
		if (spill->size == (uint64_t)spill->blocks.count * BLOCK_SIZE)
			REEL_TRY(add_block(spill));
		size_t within = spill->size % BLOCK_SIZE;
		uint8_t *block = *reel_vec_last(&spill->blocks);
		part = REEL_MIN(size - done, BLOCK_SIZE - within);
		if (block) {
			memcpy(block + within, (const char *)data + done, part);
			continue;
		}
		struct reel_error *error =
			reel_io_write_at(spill->fd, FILE_NAME, spill->size, (const char *)data + done, part);
		if (error)
			return reel_error_remedy(error,
						 "set TMPDIR to a folder with room for the uncompressed recording");
	}
	return NULL;
}

struct reel_error *reel_spill_read(const struct reel_spill *spill, uint64_t offset, void *data, size_t size)
{
	for (size_t done = 0, part; done < size; done += part, offset += part) {
		size_t within = offset % BLOCK_SIZE;
		const uint8_t *block = spill->blocks.items[offset / BLOCK_SIZE];
		part = REEL_MIN(size - done, BLOCK_SIZE - within);
		if (block)
			memcpy((char *)data + done, block + within, part);
		else
			REEL_TRY(reel_io_read_at(spill->fd, FILE_NAME, offset, (char *)data + done, part));
	}
	return NULL;
}

void reel_spill_discard(struct reel_spill *spill, uint64_t offset)
{
	for (; spill->discarded_blocks < offset / BLOCK_SIZE; spill->discarded_blocks++) {
		uint8_t **block = &spill->blocks.items[spill->discarded_blocks];
		if (!*block) // Where holes are not supported, the space comes back at the end.
			fallocate(spill->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				  (off_t)spill->discarded_blocks * BLOCK_SIZE, BLOCK_SIZE);
		free_block(block);
	}
}
