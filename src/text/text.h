/* Small pieces that the text formats share. */
#pragma once

#include "base/buffer.h"

/** Escapes, as reel_escape_text does, what was appended from `start` on. Quick where there is nothing to escape. */
void reel_text_escape_from(struct reel_buffer *out, size_t start);
/** Appends an untrusted name, escaped, and padded on the left to `width`. */
void reel_text_name(struct reel_buffer *out, const char *name, size_t width);
/** As printf's %*d: a negative width pads on the right. */
void reel_text_signed(struct reel_buffer *out, int64_t value, int width);
/** As printf's %#x, which gives 0 no prefix. */
void reel_text_hex(struct reel_buffer *out, uint64_t value);
/** Seconds as perf script shows them, with six decimals or nine. */
void reel_text_time(struct reel_buffer *out, uint64_t ns, bool in_ns);
/** Turns what was appended from `start` on into one cell: the separator's first character becomes a dot. */
void reel_text_hide_separator(struct reel_buffer *out, size_t start, const char *separator);
