/*
 * Text is about ten times as large as its records, so a whole batch of it would fit no cache. The batch is cut into
 * pieces instead; each thread formats one into its own buffer, and waits for its turn to write.
 */
#include "export/printer.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/parallel.h"

#define PIECE_BYTES REEL_KIB(64)   // Of records.
#define MAX_HELD_BYTES REEL_MIB(4) // Of text. Past this a thread takes its turn early, and writes as it goes.
#define PIPE_BYTES REEL_MIB(1)
#define WRITING 0 // The gate.
#define OUTPUT_NAME "the output"

struct reel_printer {
	int fd; // Borrowed.
	reel_print_fn *print;
	void *context;
	REEL_VEC(struct reel_buffer) buffers; // By thread.
	REEL_VEC(size_t) piece_ends;
	const struct reel_batch *batch; // Borrowed, during a run.
};

struct reel_printer *reel_printer_new(int fd, unsigned threads, reel_print_fn *print, void *context)
{
	REEL_AUTO(reel_printer) printer = calloc(1, sizeof *printer);
	if (!printer)
		return NULL;
	*printer = (struct reel_printer){ .fd = fd, .print = print, .context = context };
	// With room for a whole piece, a pipe's reader works while the next is formatted. Other files refuse this.
	(void)fcntl(fd, F_SETPIPE_SZ, (int)PIPE_BYTES);
	return reel_vec_resize(&printer->buffers, threads) ? REEL_TAKE(printer) : NULL;
}

void reel_printer_free(struct reel_printer *printer)
{
	if (!printer)
		return;
	REEL_EACH(buffer, &printer->buffers)
		reel_buffer_release(buffer);
	reel_vec_release(&printer->buffers);
	reel_vec_release(&printer->piece_ends);
	free(printer);
}

static struct reel_error *write_piece(const struct reel_printer *printer, const struct reel_job *job,
				      struct reel_buffer *text)
{
	size_t end = printer->piece_ends.items[job->number];
	bool has_turn = false;
	for (size_t i = job->number ? printer->piece_ends.items[job->number - 1] : 0; i < end; i++) {
		reel_batch_prefetch(printer->batch, i);
		REEL_TRY(printer->print(printer->context, job->thread, printer->batch, i, text));
		if (text->size < MAX_HELD_BYTES && i + 1 < end)
			continue;
		if (!has_turn)
			REEL_TRY(reel_job_enter(job, WRITING));
		has_turn = true;
		REEL_TRY(reel_io_flush(printer->fd, OUTPUT_NAME, text));
	}
	reel_job_leave(job, WRITING);
	return NULL;
}

static struct reel_error *print_piece(void *context, const struct reel_job *job)
{
	struct reel_printer *printer = context;
	// The buffer's size changes all the time, so it must not share a cache line with another thread's.
	struct reel_buffer text = printer->buffers.items[job->thread];
	struct reel_error *error = write_piece(printer, job, &text);
	printer->buffers.items[job->thread] = text;
	return error;
}

struct reel_error *reel_printer_run(struct reel_printer *printer, const struct reel_batch *batch)
{
	printer->batch = batch;
	printer->piece_ends.count = 0;
	for (size_t i = 0, bytes = 0; i < batch->records.count; i++) {
		bytes += batch->records.items[i].size;
		if (bytes >= PIECE_BYTES || i + 1 == batch->records.count) {
			REEL_TRY_ALLOC(reel_vec_push(&printer->piece_ends, i + 1));
			bytes = 0;
		}
	}
	return reel_parallel_run((unsigned)printer->buffers.count, printer->piece_ends.count, print_piece, printer);
}
