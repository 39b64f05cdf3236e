/* What the parts of the print format compiler share. All of it runs in a child process, and frees nothing. */
#pragma once

#include <event-parse.h>

#include "printfmt/program.h"

#define REEL_DIGITS "0123456789"
#define REEL_ALPHANUMERIC REEL_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/** Failure sticks, and gives term 0, so that only the end needs a check. */
struct reel_compiler {
	const struct reel_tracepoint *tracepoint; // Borrowed.
	struct reel_program *program;		  // Borrowed.
	const struct tep_print_arg *next_argument;
	uint8_t long_size;
	unsigned depth;
	bool is_in_pointer, failed;
};

/* Each adds to the program, and gives the index of a term. `arg` may be NULL, which fails. */

uint32_t reel_compile_int(struct reel_compiler *compiler, uint32_t value);
uint32_t reel_compile_number(struct reel_compiler *compiler, const struct tep_print_arg *arg);
uint32_t reel_compile_text(struct reel_compiler *compiler, const struct tep_print_arg *arg);
/** For a conversion that reads a field's bytes itself. */
uint32_t reel_compile_bytes(struct reel_compiler *compiler, const struct tep_print_arg *arg);
struct reel_excerpt reel_compile_excerpt(struct reel_compiler *compiler, const char *text, size_t length);

/*
 * libtraceevent loses parentheses and associativity: it reads `a & (b | c)` as `(a & b) | c`, and `a - 1 - 2` as
 * `a - -1`. It does keep casts, and the order of their operands. So each parenthesis and each number is marked by a
 * cast before it parses, and the operators between the marks are grouped again afterwards.
 */

#define REEL_GROUP_CAST "reel_group"

/** Appends the format file with those marks. */
void reel_format_mark_groups(const char *format, struct reel_buffer *out);
/** Relinks the operators at the top of the tree by C's rules. Gives the new root; NULL if they make no sense. */
const struct tep_print_arg *reel_format_regroup(const struct tep_print_arg *arg);
