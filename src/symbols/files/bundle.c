#include "symbols/files/bundle.h"

#include <unistd.h>
#include <zstd.h>

#include "os/io.h"

#define VERSION 1
#define LEVEL 3
#define MAX_FILE_SIZE (UINT64_C(16) << 30)
#define UNPACK_STEP REEL_MIB(1)

bool reel_bundle_next(const struct reel_meta *meta, size_t *position, struct reel_bundle_entry *entry)
{
	struct reel_bytes body = meta->features[REEL_FEATURE_BUNDLE];
	struct reel_cursor cursor = reel_cursor_make(body.data, body.size, REEL_HOST_BIG_ENDIAN);
	if (reel_cursor_u32(&cursor) != VERSION)
		return false;
	reel_cursor_bytes(&cursor, *position);
	uint8_t id_size = reel_cursor_u8(&cursor);
	struct reel_bytes id = reel_cursor_bytes(&cursor, REEL_BUILD_ID_MAX);
	entry->key.leaf = reel_cursor_string(&cursor);
	entry->key.path = reel_cursor_string(&cursor);
	entry->size = reel_cursor_u64(&cursor);
	entry->packed = reel_cursor_bytes(&cursor, reel_cursor_u64(&cursor));
	if (cursor.failed || !id_size || id_size > REEL_BUILD_ID_MAX)
		return false;
	entry->key.id = (struct reel_build_id){ .size = id_size };
	memcpy(entry->key.id.bytes, id.data, id_size);
	*position = body.size - cursor.left - sizeof(uint32_t);
	return true;
}

static struct reel_error *inflate_to(const struct reel_bundle_entry *entry, ZSTD_DCtx *decoder, int fd)
{
	REEL_AUTO_FREE void *piece = malloc(UNPACK_STEP);
	REEL_TRY_ALLOC(piece && decoder);
	ZSTD_inBuffer in = { entry->packed.data, entry->packed.size, 0 };
	uint64_t done = 0;
	for (size_t more = 1; more;) {
		ZSTD_outBuffer out = { piece, UNPACK_STEP, 0 };
		more = ZSTD_decompressStream(decoder, &out, &in);
		done += out.pos;
		bool is_stuck = more && !out.pos && in.pos == in.size;
		if (ZSTD_isError(more) || is_stuck || done > REEL_MIN(entry->size, MAX_FILE_SIZE) ||
		    (!more && done != entry->size))
			return reel_error_new(REEL_ERR_CORRUPT, "the archive's copy of %s is damaged", entry->key.path);
		REEL_TRY(reel_io_write(fd, "a temporary file", piece, out.pos));
	}
	return NULL;
}

struct reel_error *reel_bundle_unpack(const struct reel_bundle_entry *entry, int *fd)
{
	REEL_AUTO_CLOSE int file = -1;
	REEL_TRY(reel_io_temporary(&file));
	ZSTD_DCtx *decoder = ZSTD_createDCtx();
	struct reel_error *error = inflate_to(entry, decoder, file);
	ZSTD_freeDCtx(decoder);
	REEL_TRY(error);
	lseek(file, 0, SEEK_SET);
	*fd = reel_take_fd(&file);
	return NULL;
}

int reel_bundle_open(const struct reel_meta *meta, const struct reel_cache_key *key)
{
	struct reel_bundle_entry entry;
	int fd = -1;
	for (size_t position = 0; fd < 0 && reel_bundle_next(meta, &position, &entry);) {
		if (reel_build_id_matches(&entry.key.id, &key->id) && !strcmp(entry.key.leaf, key->leaf))
			reel_error_free(reel_bundle_unpack(&entry, &fd));
	}
	return fd;
}

/** With a checksum, as a flipped bit in a symbol table would give a wrong name and no error. */
static size_t deflate_to(uint8_t *room, size_t capacity, struct reel_bytes content)
{
	ZSTD_CCtx *encoder = ZSTD_createCCtx();
	if (!encoder)
		return 0;
	ZSTD_CCtx_setParameter(encoder, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(encoder, ZSTD_c_checksumFlag, 1);
	size_t size = ZSTD_compress2(encoder, room, capacity, content.data, content.size);
	ZSTD_freeCCtx(encoder);
	return ZSTD_isError(size) ? 0 : size;
}

struct reel_error *reel_bundle_add(struct reel_buffer *body, const struct reel_cache_key *key,
				   struct reel_bytes content)
{
	body->swap = REEL_HOST_BIG_ENDIAN;
	if (!body->size)
		reel_buffer_u32(body, VERSION);
	reel_buffer_char(body, (char)key->id.size);
	reel_buffer_add(body, key->id.bytes, REEL_BUILD_ID_MAX);
	reel_buffer_add(body, key->leaf, strlen(key->leaf) + 1);
	reel_buffer_add(body, key->path, strlen(key->path) + 1);
	reel_buffer_u64(body, content.size);
	size_t capacity = ZSTD_compressBound(content.size);
	uint8_t *room = reel_buffer_room(body, sizeof(uint64_t) + capacity);
	REEL_TRY_ALLOC(room);
	size_t packed = deflate_to(room + sizeof(uint64_t), capacity, content);
	REEL_TRY_ALLOC(packed);
	reel_store64(room, packed, body->swap);
	body->size += sizeof(uint64_t) + packed;
	return reel_buffer_check(body);
}
