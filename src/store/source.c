#include "store/source.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include "format/abi.h"
#include "os/io.h"

struct reel_error *reel_source_add_file(struct reel_source *source, const char *path, int fd)
{
	REEL_AUTO_CLOSE int owned = fd;
	struct reel_stored_file file = { 0 };
	if (fstat(fd, &file.status) != 0)
		return reel_error_system(errno, "cannot read %s", path);
	REEL_TRY_ALLOC(reel_vec_reserve(&source->files, source->files.count + 1) && (file.path = strdup(path)));
	file.fd = reel_take_fd(&owned);
	source->files.items[source->files.count++] = file;
	return NULL;
}

void reel_source_spare_descriptor(struct reel_source *source)
{
	enum { PLENTY = 16, RESERVE = 128 };
	struct reel_stored_file *file = reel_vec_last(&source->files);
	if (file->fd > PLENTY && S_ISREG(file->status.st_mode) && file->status.st_nlink &&
	    reel_io_raise_file_limit((uint64_t)file->fd + RESERVE) < (uint64_t)file->fd + RESERVE)
		close(reel_take_fd(&file->fd));
}

uint64_t reel_source_size(const struct reel_source *source)
{
	const struct reel_segment *last = source->segments.count ? reel_vec_last(&source->segments) : NULL;
	return last ? last->position + last->size : 0;
}

struct reel_error *reel_source_add_segment(struct reel_source *source, struct reel_segment segment)
{
	segment.position = reel_source_size(source);
	REEL_TRY_ALLOC(reel_vec_push(&source->segments, segment));
	return NULL;
}

/* The last of `count` items that starts at or before `position`. */
static const void *find_by_position(const void *items, size_t count, size_t size, size_t member, uint64_t position)
{
	size_t low = 0;
	while (count > 1) {
		size_t half = count / 2;
		low += reel_load64((const char *)items + (low + half) * size + member, false) <= position ? half : 0;
		count -= half;
	}
	return (const char *)items + low * size;
}

#define FIND(vec, type, at)                                                                                            \
	((const type *)find_by_position((vec)->items, (vec)->count, sizeof(type), offsetof(type, position), at))

static struct reel_error *read_file(const struct reel_stored_file *file, uint64_t offset, void *data, size_t size)
{
	if (file->fd >= 0)
		return reel_io_read_at(file->fd, file->path, offset, data, size);
	struct stat status;
	REEL_AUTO_CLOSE int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || fstat(fd, &status) != 0)
		return reel_error_system(errno, "cannot open %s again", file->path);
	if (status.st_ino != file->status.st_ino || status.st_dev != file->status.st_dev)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "%s was replaced while it was being read; try again",
				      file->path);
	return reel_io_read_at(fd, file->path, offset, data, size);
}

struct reel_bytes reel_compressed_payload(struct reel_bytes record, bool swap)
{
	struct reel_cursor cursor = reel_cursor_make(record.data, record.size, swap);
	uint32_t type = reel_cursor_u32(&cursor);
	reel_cursor_u32(&cursor);
	uint64_t size = type == REEL_RECORD_COMPRESSED2 ? reel_cursor_u64(&cursor) : cursor.left;
	return reel_cursor_bytes(&cursor, type == REEL_RECORD_COMPRESSED || type == REEL_RECORD_COMPRESSED2 ? size : 0);
}

static bool decode_block(struct reel_source_cache *cache, bool swap, size_t plain_size)
{
	ZSTD_outBuffer out = { cache->plain.data, plain_size, 0 };
	size_t wanted = 0;
	ZSTD_DCtx_reset(cache->decoder, ZSTD_reset_session_only);
	for (struct reel_cursor stored = reel_cursor_make(cache->stored.data, cache->stored.size, swap); stored.left;) {
		size_t size = stored.left >= REEL_RECORD_HEADER_SIZE ? reel_load16(stored.at + 6, swap) : 0;
		struct reel_bytes payload = reel_compressed_payload(reel_cursor_bytes(&stored, size), swap);
		if (!payload.size)
			return false;
		for (ZSTD_inBuffer in = { payload.data, payload.size, 0 }; in.pos < in.size;) {
			size_t before = in.pos + out.pos;
			wanted = ZSTD_decompressStream(cache->decoder, &out, &in);
			if (ZSTD_isError(wanted) || in.pos + out.pos == before)
				return false;
		}
	}
	return !wanted && out.pos == out.size;
}

static struct reel_error *load_block(const struct reel_source *source, const struct reel_segment *segment,
				     struct reel_source_cache *cache)
{
	const struct reel_stored_file *file = &source->files.items[segment->file];
	cache->segment = NULL;
	cache->stored.size = 0;
	if (!cache->decoder)
		cache->decoder = ZSTD_createDCtx();
	REEL_TRY_ALLOC(cache->decoder && reel_buffer_room(&cache->stored, segment->stored_size) &&
		       reel_buffer_room(&cache->plain, segment->size));
	REEL_TRY(read_file(file, segment->offset, cache->stored.data, segment->stored_size));
	cache->stored.size = segment->stored_size;
	if (!decode_block(cache, source->swap, segment->size))
		return reel_error_new(REEL_ERR_CORRUPT, "%s has a compressed block that cannot be decoded", file->path);
	cache->segment = segment;
	return NULL;
}

struct reel_error *reel_source_read(const struct reel_source *source, struct reel_source_cache *cache,
				    uint64_t position, void *data, size_t size)
{
	for (size_t done = 0, part; done < size; done += part, position += part) {
		const struct reel_segment *segment = FIND(&source->segments, struct reel_segment, position);
		uint64_t within = position - segment->position;
		void *to = (char *)data + done;
		if (within >= segment->size)
			return reel_error_new(REEL_ERR_CORRUPT, "a record runs past the end of its recording");
		part = REEL_MIN(size - done, segment->size - within);
		if (segment->kind == REEL_SEGMENT_PLAIN) {
			REEL_TRY(read_file(&source->files.items[segment->file], segment->offset + within, to, part));
		} else if (segment->kind == REEL_SEGMENT_SPILLED) {
			REEL_TRY(reel_spill_read(source->spill, segment->offset + within, to, part));
		} else {
			if (cache->segment != segment)
				REEL_TRY(load_block(source, segment, cache));
			memcpy(to, cache->plain.data + within, part);
		}
	}
	return NULL;
}

void reel_source_locate(const struct reel_source *source, uint64_t position, const char **file, uint64_t *offset)
{
	*file = source->files.items[0].path;
	*offset = 0;
	if (!source->segments.count)
		return;
	const struct reel_segment *segment = FIND(&source->segments, struct reel_segment, position);
	*file = source->files.items[segment->file].path;
	if (segment->kind != REEL_SEGMENT_SPILLED) {
		*offset = segment->offset + (segment->kind == REEL_SEGMENT_PLAIN ? position - segment->position : 0);
	} else if (source->provenance.count) {
		const struct reel_provenance *from = FIND(&source->provenance, struct reel_provenance, position);
		*offset = from->offset + (from->is_compressed ? 0 : position - from->position);
	}
}

void reel_source_cache_release(struct reel_source_cache *cache)
{
	reel_buffer_release(&cache->stored);
	reel_buffer_release(&cache->plain);
	ZSTD_freeDCtx(cache->decoder);
	*cache = (struct reel_source_cache){ 0 };
}

void reel_source_free(struct reel_source *source)
{
	if (!source)
		return;
	REEL_EACH(file, &source->files) {
		reel_auto_close(&file->fd);
		free(file->path);
	}
	reel_vec_release(&source->files);
	reel_vec_release(&source->segments);
	reel_vec_release(&source->provenance);
	reel_spill_free(source->spill);
	free(source);
}
