/* Keeps untrusted names text wherever they are shown. */
#pragma once

#include "base/buffer.h"

/** For a terminal or a line of text: control characters, direction overrides and malformed UTF-8 become \xNN. */
void reel_escape_text(struct reel_buffer *out, const char *text, size_t length);
/** The same for a whole string. */
void reel_escape_name(struct reel_buffer *out, const char *name);
/** A quoted JSON string that is also safe inside an HTML script element. Malformed UTF-8 becomes U+FFFD. */
void reel_escape_json(struct reel_buffer *out, const char *text, size_t length);
/** One word for a POSIX shell, quoted only if it needs it. */
void reel_escape_shell(struct reel_buffer *out, const char *text);
