#include "store/tape.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define FIRST_READ REEL_KIB(16)
#define LARGEST_READ REEL_KIB(512)

struct reel_error *reel_tape_read(struct reel_tape *tape)
{
	reel_buffer_consume(&tape->window, tape->consumed);
	tape->consumed = 0;
	uint64_t from = tape->offset + tape->window.size;
	size_t size = REEL_MIN(FIRST_READ + 2 * tape->window.capacity, LARGEST_READ);
	if (!tape->is_stream)
		size = REEL_MIN(size, reel_sub_saturating(tape->end, from));
	uint8_t *room = reel_buffer_room(&tape->window, size);
	REEL_TRY_ALLOC(room);
	ssize_t got;
	while ((got = tape->is_stream ? read(tape->fd, room, size) : pread(tape->fd, room, size, from)) < 0) {
		if (errno != EINTR && errno != EAGAIN)
			return reel_error_system(errno, "cannot read %s", tape->name);
		reel_tape_is_ready(tape, -1);
	}
	tape->window.size += got;
	tape->has_ended = !got;
	return NULL;
}

struct reel_error *reel_tape_want(struct reel_tape *tape, size_t size)
{
	while (!tape->has_ended && reel_tape_ahead(tape).size < size)
		REEL_TRY(reel_tape_read(tape));
	return NULL;
}

bool reel_tape_is_ready(const struct reel_tape *tape, int milliseconds)
{
	return !tape->is_stream || poll(&(struct pollfd){ .fd = tape->fd, .events = POLLIN }, 1, milliseconds) != 0;
}

void reel_tape_release(struct reel_tape *tape)
{
	reel_buffer_release(&tape->window);
}
