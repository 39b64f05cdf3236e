/* What the parts of the print format compiler share. */
#pragma once

#include "printfmt/program.h"

#define REEL_DIGITS "0123456789"
#define REEL_ALPHANUMERIC REEL_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
/** Limits the recursion of the parser, and of the runner. */
#define REEL_PROGRAM_MAX_DEPTH 200

struct reel_c_type {
	uint8_t size;
	bool is_signed;
};

#define REEL_C_INT ((struct reel_c_type){ 4, true })

/** After a failure every call gives term 0, so only the end needs a check. */
struct reel_compiler {
	const struct reel_tracepoint *tracepoint; // Borrowed.
	struct reel_program *program;		  // Borrowed.
	const char *next;			  // Borrowed; the part of the format that is still to be read.
	uint8_t long_size;
	unsigned depth;
	unsigned unresolved; // Names that the kernel did not replace by their values. Each stands as the constant 0.
	bool failed, lacks_memory;
};

static inline const struct reel_term *reel_term_at(const struct reel_compiler *compiler, uint32_t index)
{
	return &compiler->program->terms.items[index];
}

static inline uint32_t reel_compile_fail(struct reel_compiler *compiler)
{
	compiler->failed = true;
	return 0;
}
