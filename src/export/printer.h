/* Turns batches of records into text on all threads, and writes it in order, with little memory. */
#pragma once

#include "order/batch.h"

/** Appends the text of batch->records.items[index]. Calls with the same `thread` never overlap. */
typedef struct reel_error *reel_print_fn(void *context, unsigned thread, const struct reel_batch *batch, size_t index,
					 struct reel_buffer *out);

struct reel_printer;

/** NULL when memory runs out. */
struct reel_printer *reel_printer_new(int fd, unsigned threads, reel_print_fn *print, void *context);
/** For a serial stage. When it returns, all of the batch's text has been written. */
struct reel_error *reel_printer_run(struct reel_printer *printer, const struct reel_batch *batch);
void reel_printer_free(struct reel_printer *printer);
REEL_DEFINE_AUTO(reel_printer)
