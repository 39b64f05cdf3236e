/* Turns a pass's records into text on all threads, and writes it in order, within a fixed amount of memory. */
#pragma once

#include "order/recording.h"

/** How many sets of state a print function needs, for a pass on `threads` threads. */
#define REEL_PRINTER_WORKERS(threads) (2 * (threads))

/** Appends the text of batch->records.items[index]. Calls with the same `worker` never overlap. */
typedef struct reel_error *reel_print_fn(void *context, unsigned worker, const struct reel_batch *batch, size_t index,
					 struct reel_buffer *out);

struct reel_printer;

/** NULL when memory runs out. */
struct reel_printer *reel_printer_new(int fd, unsigned threads, reel_print_fn *print, void *context);
/** Adds two stages. When a batch leaves the second, its text has been written. */
void reel_printer_join(struct reel_printer *printer, struct reel_pass *pass);
void reel_printer_free(struct reel_printer *printer);
REEL_DEFINE_AUTO(reel_printer)
