#include "order/chunk.h"

#include "os/io.h"

struct reel_chunk *reel_chunk_new(const struct reel_chunk *model)
{
	struct reel_chunk *chunk = malloc(sizeof *chunk + (model->home ? 0 : model->stored_size));
	if (!chunk)
		return NULL;
	*chunk = *model;
	atomic_init(&chunk->references, 1);
	if (chunk->home)
		atomic_fetch_add(&chunk->home->references, 1);
	else
		chunk->data = model->stored_size ? memcpy(chunk + 1, model->data, model->stored_size) : NULL;
	if (chunk->account)
		atomic_fetch_add(chunk->account, reel_chunk_cost(chunk));
	return chunk;
}

struct reel_chunk *reel_chunk_hold(struct reel_chunk *chunk)
{
	atomic_fetch_add(&chunk->references, 1);
	return chunk;
}

void reel_chunk_home_drop(struct reel_chunk_home *home)
{
	if (home && atomic_fetch_sub(&home->references, 1) == 1)
		home->destroy(home);
}

void reel_chunk_free(struct reel_chunk *chunk)
{
	if (!chunk || atomic_fetch_sub(&chunk->references, 1) != 1)
		return;
	if (chunk->account)
		atomic_fetch_sub(chunk->account, reel_chunk_cost(chunk));
	reel_chunk_home_drop(chunk->home);
	free(chunk);
}

struct reel_error *reel_chunks_add(struct reel_chunks *chunks, struct reel_chunk *chunk)
{
	REEL_TRY_ALLOC(reel_vec_push(chunks, chunk));
	reel_chunk_hold(chunk);
	return NULL;
}

void reel_chunks_clear(struct reel_chunks *chunks)
{
	REEL_EACH(chunk, chunks)
		reel_chunk_free(*chunk);
	chunks->count = 0;
}

void reel_chunks_release(struct reel_chunks *chunks)
{
	reel_chunks_clear(chunks);
	reel_vec_release(chunks);
}

static struct reel_error *read_stored(const struct reel_chunk *chunk, struct reel_buffer *room, const uint8_t **stored)
{
	room->size = 0;
	uint8_t *bytes = reel_buffer_room(room, chunk->stored_size);
	REEL_TRY_ALLOC(bytes);
	*stored = bytes;
	return reel_io_read_at(chunk->home->fd, "the spool", chunk->offset, bytes, chunk->stored_size);
}

struct reel_error *reel_chunk_load(const struct reel_chunk *chunk, struct reel_chunk_loader *loader,
				   struct reel_buffer *room, struct reel_bytes *records)
{
	const uint8_t *stored = chunk->data;
	if (!stored && chunk->home)
		REEL_TRY(read_stored(chunk, chunk->is_compressed ? &loader->stored : room, &stored));
	*records = (struct reel_bytes){ stored, chunk->stored_size };
	if (!chunk->is_compressed)
		return NULL;

	if (!loader->decoder)
		REEL_TRY_ALLOC(loader->decoder = ZSTD_createDCtx());
	room->size = 0;
	uint8_t *plain = reel_buffer_room(room, chunk->summary.size);
	REEL_TRY_ALLOC(plain);
	size_t size = ZSTD_decompressDCtx(loader->decoder, plain, chunk->summary.size, stored, chunk->stored_size);
	if (size != chunk->summary.size)
		return reel_error_new(REEL_ERR_CORRUPT, "a compressed part of the window is damaged");
	*records = (struct reel_bytes){ plain, size };
	return NULL;
}

void reel_chunk_loader_release(struct reel_chunk_loader *loader)
{
	ZSTD_freeDCtx(REEL_TAKE(loader->decoder));
	reel_buffer_release(&loader->stored);
}

bool reel_records_next(const struct reel_meta *meta, struct reel_bytes *records, struct reel_record *record)
{
	if (!records->size || reel_record_frame(meta, records->data, records->size, record) != REEL_FRAME_OK)
		return false;
	records->data += record->size;
	records->size -= record->size;
	return true;
}
