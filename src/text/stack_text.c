/* Nearly all of script's output is made here, so a frame costs one check for room and a few wide stores. */
#include "text/stack_text.h"

#include <stdio.h>

#include "text/text.h"

#define ADDRESS_WIDTH 16
#define STRIDE 32      // Names are copied in such steps, so both sides have that much to spare.
#define FIXED_ROOM 160 // For a frame's three numbers, its punctuation and the last stride.
#define ONES (UINT64_MAX / UINT8_MAX)

struct reel_frame_name {
	const char *text; // In the arena: " FUNCTION" and then " (PATH". NULL until it is needed.
	uint32_t function_size, file_size;
};

void reel_frame_names_release(struct reel_frame_names *names)
{
	reel_vec_release(&names->by_function);
	reel_arena_release(&names->arena);
}

static const struct reel_frame_name *learn_name(struct reel_frame_names *names, const struct reel_function *function)
{
	if (function->number >= names->by_function.count && !reel_vec_resize(&names->by_function, function->number + 1))
		return NULL;
	REEL_LOCAL(reel_buffer) text = { 0 };
	reel_buffer_char(&text, ' ');
	reel_text_name(&text, function->name, 0);
	size_t function_size = text.size;
	reel_buffer_text(&text, " (");
	reel_text_name(&text, function->dso->path, 0);
	struct reel_frame_name *name = &names->by_function.items[function->number];
	name->function_size = (uint32_t)function_size;
	name->file_size = (uint32_t)(text.size - function_size);
	reel_buffer_fill(&text, 0, STRIDE);
	name->text = text.failed ? NULL : reel_arena_copy(&names->arena, text.data, text.size);
	return name->text ? name : NULL;
}

REEL_INLINE const struct reel_frame_name *find_name(struct reel_frame_names *names,
						    const struct reel_function *function)
{
	if (REEL_LIKELY(function->number < names->by_function.count && names->by_function.items[function->number].text))
		return &names->by_function.items[function->number];
	return learn_name(names, function);
}

/** Stores eight hexadecimal digits at once. */
REEL_INLINE void store_digits(uint8_t *at, uint32_t value)
{
	uint64_t spread = value;
	spread = (spread | spread << 16) & UINT64_C(0x0000ffff0000ffff);
	spread = (spread | spread << 8) & UINT64_C(0x00ff00ff00ff00ff);
	spread = (spread | spread << 4) & ONES * 0x0f;
	uint64_t letters = (spread + ONES * 6) >> 4 & ONES;
	reel_store64(at, spread + ONES * '0' + letters * ('a' - '9' - 1), !REEL_HOST_BIG_ENDIAN);
}

REEL_INLINE unsigned digit_count(uint64_t value)
{
	return (67 - __builtin_clzll(value | 1)) / 4;
}

/** Writes up to 16 bytes, whatever it counts. */
REEL_INLINE uint8_t *put_hex(uint8_t *at, uint64_t value)
{
	unsigned count = digit_count(value);
	value <<= 64 - 4 * count;
	store_digits(at, (uint32_t)(value >> 32));
	if (count > 8)
		store_digits(at + 8, (uint32_t)value);
	return at + count;
}

REEL_INLINE uint8_t *put_offset(uint8_t *at, uint64_t offset)
{
	memcpy(at, "+0x", sizeof "+0x");
	return put_hex(at + strlen("+0x"), offset);
}

REEL_INLINE uint8_t *put_name(uint8_t *at, const char *text, size_t size)
{
	memcpy(at, text, STRIDE);
	for (size_t done = STRIDE; done < size; done += STRIDE)
		memcpy(at + done, text + done, STRIDE);
	return at + size;
}

REEL_INLINE uint8_t *put_frame(uint8_t *at, const struct reel_frame_name *name, const struct reel_frame *frame,
			       uint64_t address, unsigned parts)
{
	memset(at, ' ', ADDRESS_WIDTH);
	at = put_hex(at + ADDRESS_WIDTH - digit_count(address), address);
	if (parts & REEL_FRAME_FUNCTION) {
		at = put_name(at, name->text, name->function_size);
		if (parts & REEL_FRAME_OFFSET && frame->function->is_known)
			at = put_offset(at, frame->offset);
	}
	if (REEL_UNLIKELY(frame->is_inlined))
		return parts & REEL_FRAME_SOURCE ? at : (uint8_t *)stpcpy((char *)at, " (inlined)");
	if (parts & REEL_FRAME_FILE) {
		at = put_name(at, name->text + name->function_size, name->file_size);
		// An interpreted function's dso is its source file, and its place in that is a line.
		if (REEL_UNLIKELY(frame->file) && frame->file == frame->function->dso->path)
			at += snprintf((char *)at, sizeof ":4294967295", ":%u", frame->line);
		else if (parts & REEL_FRAME_FILE_OFFSET && frame->mapping)
			at = put_offset(at, frame->address);
		*at++ = ')';
	}
	return at;
}

static void print_source(const struct reel_frame *frame, unsigned parts, struct reel_buffer *out)
{
	if (frame->file) {
		const char *slash = parts & REEL_FRAME_WHOLE_PATH ? NULL : strrchr(frame->file, '/');
		reel_buffer_text(out, "\n  ");
		reel_text_name(out, slash ? slash + 1 : frame->file, 0);
		reel_buffer_printf(out, ":%u", frame->line);
	} else if (frame->mapping) {
		reel_buffer_text(out, "\n  ");
		reel_text_name(out, frame->function->dso->name, 0);
		reel_buffer_printf(out, "[%llx]", (unsigned long long)frame->address);
	}
	if (frame->is_inlined)
		reel_buffer_text(out, " (inlined)");
}

/** NULL, with `out` failed, when memory runs out. */
REEL_INLINE uint8_t *room_for(const struct reel_frame_name *name, struct reel_buffer *out)
{
	if (REEL_LIKELY(name))
		return reel_buffer_room(out, (size_t)name->function_size + name->file_size + FIXED_ROOM);
	out->failed = true;
	return NULL;
}

void reel_frame_print(struct reel_frame_names *names, const struct reel_frame *frame, unsigned parts,
		      struct reel_buffer *out)
{
	const struct reel_frame_name *name = find_name(names, frame->function);
	uint8_t *at = room_for(name, out);
	if (!at)
		return;
	out->size = put_frame(at, name, frame, frame->ip, parts) - out->data;
	if (parts & REEL_FRAME_SOURCE)
		print_source(frame, parts, out);
}

void reel_stack_print(struct reel_frame_names *names, struct reel_stack stack, unsigned parts, struct reel_buffer *out)
{
	for (size_t i = 0; i < stack.count; i++) {
		const struct reel_frame *frame = &stack.frames[i];
		const struct reel_frame_name *name = find_name(names, frame->function);
		uint8_t *at = room_for(name, out);
		if (!at)
			return;
		*at++ = '\t';
		at = put_frame(at, name, frame, parts & REEL_FRAME_ABSOLUTE ? frame->ip : frame->address, parts);
		if (REEL_UNLIKELY(parts & REEL_FRAME_SOURCE)) {
			out->size = at - out->data;
			print_source(frame, parts, out);
			reel_buffer_char(out, '\n');
		} else {
			*at++ = '\n';
			out->size = at - out->data;
		}
	}
}
