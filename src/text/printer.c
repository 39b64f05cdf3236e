/*
 * Each thread formats its batch, and writes it when its turn comes. Text is about ten times as large as its records,
 * though, and a machine with many CPUs gives large batches. So a thread stops at its allowance, and in its turn shares
 * out the rest in small pieces, which are written as they are done.
 */
#include "text/printer.h"

#include <fcntl.h>

#include "os/io.h"
#include "os/parallel.h"

#define ALL_ALLOWANCES REEL_MIB(128)
#define LARGEST_ALLOWANCE REEL_MIB(15)
#define PIECE_BYTES REEL_KIB(64) // Of records.
#define PIPE_BYTES REEL_MIB(1)
#define WRITING 0 // The gate.
#define OUTPUT_NAME "the output"

struct worker {
	struct reel_buffer text;
	size_t done;		 // How many of its batch's records the text covers.
	char own_cache_line[64]; // The text's size changes all the time.
};

struct reel_printer {
	int fd; // Borrowed.
	reel_print_fn *print;
	void *context;
	unsigned threads;
	size_t allowance;		 // Of text, for each worker.
	REEL_VEC(struct worker) workers; // The pass's threads, and then those for pieces.
	const struct reel_batch *batch;	 // Borrowed; the one that is being shared out.
	REEL_VEC(size_t) piece_edges;
};

struct reel_printer *reel_printer_new(int fd, unsigned threads, reel_print_fn *print, void *context)
{
	REEL_AUTO(reel_printer) printer = calloc(1, sizeof *printer);
	if (!printer)
		return NULL;
	*printer = (struct reel_printer){ .fd = fd, .print = print, .context = context, .threads = threads };
	printer->allowance = REEL_MIN(ALL_ALLOWANCES / threads, LARGEST_ALLOWANCE);
	// A larger pipe wakes its two ends less often. Other files refuse this.
	(void)fcntl(fd, F_SETPIPE_SZ, (int)PIPE_BYTES);
	return reel_vec_resize(&printer->workers, REEL_PRINTER_WORKERS(threads)) ? REEL_TAKE(printer) : NULL;
}

void reel_printer_free(struct reel_printer *printer)
{
	if (!printer)
		return;
	REEL_EACH(worker, &printer->workers)
		reel_buffer_release(&worker->text);
	reel_vec_release(&printer->workers);
	reel_vec_release(&printer->piece_edges);
	free(printer);
}

/** Formats from worker->done on, until `end` or until the allowance is used up. */
static struct reel_error *format(const struct reel_printer *printer, unsigned number, const struct reel_batch *batch,
				 size_t end)
{
	struct worker *worker = &printer->workers.items[number];
	for (; worker->done < end && worker->text.size < printer->allowance; worker->done++) {
		reel_batch_prefetch(batch, worker->done);
		REEL_TRY(printer->print(printer->context, number, batch, worker->done, &worker->text));
	}
	return NULL;
}

static struct reel_error *print_piece(void *context, const struct reel_job *job)
{
	const struct reel_printer *printer = context;
	unsigned number = printer->threads + job->thread;
	struct worker *worker = &printer->workers.items[number];
	size_t end = printer->piece_edges.items[job->number + 1];
	worker->done = printer->piece_edges.items[job->number];
	REEL_TRY(format(printer, number, printer->batch, end));
	REEL_TRY(reel_job_enter(job, WRITING));
	while (worker->text.size || worker->text.failed) {
		REEL_TRY(reel_io_flush(printer->fd, OUTPUT_NAME, &worker->text));
		REEL_TRY(format(printer, number, printer->batch, end));
	}
	reel_job_leave(job, WRITING);
	return NULL;
}

static struct reel_error *share_out(struct reel_printer *printer, const struct reel_batch *batch, size_t start)
{
	printer->batch = batch;
	printer->piece_edges.count = 0;
	REEL_TRY_ALLOC(reel_vec_push(&printer->piece_edges, start));
	for (size_t i = start, bytes = 0; i < batch->records.count; i++) {
		bytes += batch->records.items[i].size;
		if (bytes >= PIECE_BYTES || i + 1 == batch->records.count) {
			REEL_TRY_ALLOC(reel_vec_push(&printer->piece_edges, i + 1));
			bytes = 0;
		}
	}
	return reel_parallel_run(printer->threads, printer->piece_edges.count - 1, print_piece, printer);
}

static struct reel_error *format_batch(void *context, struct reel_batch *batch)
{
	const struct reel_printer *printer = context;
	printer->workers.items[batch->thread].done = 0;
	return format(printer, batch->thread, batch, batch->records.count);
}

static struct reel_error *write_batch(void *context, struct reel_batch *batch)
{
	struct reel_printer *printer = context;
	struct worker *worker = &printer->workers.items[batch->thread];
	REEL_TRY(reel_io_flush(printer->fd, OUTPUT_NAME, &worker->text));
	return worker->done < batch->records.count ? share_out(printer, batch, worker->done) : NULL;
}

void reel_printer_join(struct reel_printer *printer, struct reel_pass *pass)
{
	reel_pass_add(pass, (struct reel_stage){ .run = format_batch, .context = printer });
	reel_pass_add(pass, (struct reel_stage){ .run = write_batch, .context = printer, .is_serial = true });
}
