#include "recorder/window/spool_frame.h"

#include <xxhash.h>

#include "os/io.h"

#define FRAME_MAGIC UINT32_C(0x4c4f5053) // "SPOL" as it is stored.

enum { CHECKED_SIZE = REEL_SPOOL_FRAME_SIZE - sizeof(uint64_t) };

static uint64_t checksum(const uint8_t *header, struct reel_bytes payload)
{
	return XXH3_64bits_withSeed(payload.data, payload.size, XXH3_64bits(header, CHECKED_SIZE));
}

void reel_spool_frame_encode(const struct reel_spool_frame *frame, struct reel_bytes payload, struct reel_buffer *out)
{
	size_t start = out->size;
	out->swap = REEL_HOST_BIG_ENDIAN;
	reel_buffer_u32(out, FRAME_MAGIC);
	reel_buffer_u32(out, REEL_SPOOL_VERSION);
	reel_buffer_u32(out, frame->kind);
	reel_buffer_u32(out, frame->flags);
	reel_buffer_u64(out, frame->number);
	reel_buffer_u64(out, frame->range.start);
	reel_buffer_u64(out, frame->range.end);
	reel_buffer_u64(out, frame->sequence);
	reel_buffer_u64(out, frame->plain_size);
	reel_buffer_u64(out, payload.size);
	reel_buffer_add(out, frame->recorder.bytes, sizeof frame->recorder.bytes);
	if (!out->failed)
		reel_buffer_u64(out, checksum(out->data + start, payload));
}

static struct reel_error *decode(const uint8_t *header, const char *name, struct reel_spool_frame *frame)
{
	struct reel_cursor cursor = reel_cursor_make(header, REEL_SPOOL_FRAME_SIZE, REEL_HOST_BIG_ENDIAN);
	if (reel_cursor_u32(&cursor) != FRAME_MAGIC)
		return reel_error_new(REEL_ERR_CORRUPT, "%s is damaged", name);
	uint32_t version = reel_cursor_u32(&cursor);
	if (version != REEL_SPOOL_VERSION)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "%s has version %u; use the perfreel that wrote it", name,
				      version);
	frame->kind = reel_cursor_u32(&cursor);
	frame->flags = reel_cursor_u32(&cursor);
	frame->number = reel_cursor_u64(&cursor);
	frame->range.start = reel_cursor_u64(&cursor);
	frame->range.end = reel_cursor_u64(&cursor);
	frame->sequence = reel_cursor_u64(&cursor);
	frame->plain_size = reel_cursor_u64(&cursor);
	frame->stored_size = reel_cursor_u64(&cursor);
	memcpy(frame->recorder.bytes, reel_cursor_bytes(&cursor, sizeof frame->recorder.bytes).data,
	       sizeof frame->recorder.bytes);
	frame->checksum = reel_cursor_u64(&cursor);
	return NULL;
}

struct reel_error *reel_spool_frame_read(int fd, const char *name, uint64_t offset, uint64_t size,
					 struct reel_spool_frame *frame, struct reel_buffer *payload)
{
	uint8_t header[REEL_SPOOL_FRAME_SIZE];
	if (size - offset < sizeof header)
		return reel_error_new(REEL_ERR_CORRUPT, "%s is cut short", name);
	REEL_TRY(reel_io_read_at(fd, name, offset, header, sizeof header));
	REEL_TRY(decode(header, name, frame));
	if (frame->stored_size > size - offset - sizeof header)
		return reel_error_new(REEL_ERR_CORRUPT, "%s is cut short", name);
	payload->size = 0;
	REEL_TRY_ALLOC(reel_buffer_room(payload, frame->stored_size));
	REEL_TRY(reel_io_read_at(fd, name, offset + sizeof header, payload->data, frame->stored_size));
	payload->size = frame->stored_size;
	if (checksum(header, reel_buffer_bytes(payload)) != frame->checksum)
		return reel_error_new(REEL_ERR_CORRUPT, "%s is damaged", name);
	return NULL;
}

bool reel_spool_segment_number(const char *name, uint64_t *number)
{
	if (strncmp(name, REEL_SPOOL_SEGMENT, strlen(REEL_SPOOL_SEGMENT)) != 0)
		return false;
	const char *digits = name + strlen(REEL_SPOOL_SEGMENT);
	*number = strtoull(digits, NULL, 10);
	return *digits && !digits[strspn(digits, "0123456789")];
}
