#include "os/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/vec.h"
#include "os/parallel.h"

/* Blocks are deflated apart, on all threads. Each ends on a byte, so together they are one stream. */
#define BLOCK_SIZE REEL_MIB(1)
enum { LEVEL = 5, RAW_WINDOW_BITS = -15, MEMORY_LEVEL = 8, FLUSH_ROOM = 64 };

struct gzip {
	REEL_VEC(struct reel_bytes) blocks;
	struct reel_buffer *out;
	uLong crc;
	uint32_t size;
};

static void gzip_release(struct gzip *gzip)
{
	reel_vec_release(&gzip->blocks);
}

static bool deflate_block(struct reel_bytes block, struct reel_buffer *packed)
{
	z_stream stream = { .next_in = block.data, .avail_in = block.size };
	if (deflateInit2(&stream, LEVEL, Z_DEFLATED, RAW_WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return false;
	stream.avail_out = deflateBound(&stream, block.size) + FLUSH_ROOM;
	stream.next_out = reel_buffer_room(packed, stream.avail_out);
	bool ok = stream.next_out && deflate(&stream, Z_SYNC_FLUSH) == Z_OK && stream.avail_out;
	packed->size = stream.total_out;
	deflateEnd(&stream);
	return ok;
}

static struct reel_error *pack_block(void *context, const struct reel_job *job)
{
	struct gzip *gzip = context;
	struct reel_bytes block = gzip->blocks.items[job->number];
	REEL_LOCAL(reel_buffer) packed = { 0 };
	REEL_TRY_ALLOC(deflate_block(block, &packed));
	uLong crc = crc32(0, block.data, block.size);
	REEL_TRY(reel_job_enter(job, 0));
	reel_buffer_add(gzip->out, packed.data, packed.size);
	gzip->crc = crc32_combine(gzip->crc, crc, (z_off_t)block.size);
	gzip->size += block.size;
	reel_job_leave(job, 0);
	return NULL;
}

struct reel_error *reel_gzip(const struct reel_bytes *pieces, size_t count, unsigned threads, struct reel_buffer *out)
{
	// The magic number, deflate, no flags, no time, no hint, made on Unix.
	static const uint8_t header[] = { 0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3 };
	static const uint8_t empty_final_block[] = { 3, 0 };
	REEL_LOCAL(gzip) gzip = { .out = out };
	for (size_t i = 0; i < count; i++) {
		for (size_t at = 0; at < pieces[i].size; at += BLOCK_SIZE) {
			struct reel_bytes block = { pieces[i].data + at, REEL_MIN(BLOCK_SIZE, pieces[i].size - at) };
			REEL_TRY_ALLOC(reel_vec_push(&gzip.blocks, block));
		}
	}
	reel_buffer_add(out, header, sizeof header);
	REEL_TRY(reel_parallel_run(threads, gzip.blocks.count, pack_block, &gzip));
	reel_buffer_add(out, empty_final_block, sizeof empty_final_block);
	uint8_t trailer[8];
	reel_store32(trailer, gzip.crc, REEL_HOST_BIG_ENDIAN);
	reel_store32(trailer + 4, gzip.size, REEL_HOST_BIG_ENDIAN);
	reel_buffer_add(out, trailer, sizeof trailer);
	return reel_buffer_check(out);
}
