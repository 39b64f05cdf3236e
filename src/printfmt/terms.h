/* Builds the terms of a program, with the types that C gives them. Each call gives the index of a term. */
#pragma once

#include "printfmt/compiler.h"

uint32_t reel_term_add(struct reel_compiler *compiler, struct reel_term term, struct reel_c_type type);
uint32_t reel_term_constant(struct reel_compiler *compiler, uint64_t value, struct reel_c_type type);
/** For the operators from NOT to REMAINDER. A unary one has term 0 as `a`. */
uint32_t reel_term_operator(struct reel_compiler *compiler, enum reel_term_op op, uint32_t a, uint32_t b);
uint32_t reel_term_choice(struct reel_compiler *compiler, uint32_t condition, uint32_t first, uint32_t second);
uint32_t reel_term_cast(struct reel_compiler *compiler, const char *type_name, uint32_t operand);

/* The same operand as a number, as what %s prints, and as the bytes of a field. Each fails if it is no such thing. */
uint32_t reel_term_as_number(struct reel_compiler *compiler, uint32_t index);
uint32_t reel_term_as_text(struct reel_compiler *compiler, uint32_t index);
uint32_t reel_term_as_bytes(struct reel_compiler *compiler, uint32_t index);

/** The integer type that a cast names, or points to. Its size is 0 if it is not known. */
struct reel_c_type reel_c_type_named(const struct reel_compiler *compiler, const char *name);
/** Stores text as a format spells it, with C's escapes. */
struct reel_excerpt reel_excerpt_add(struct reel_compiler *compiler, const char *text, size_t length);
