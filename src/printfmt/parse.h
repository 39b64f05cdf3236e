/* Reads the C expressions of a print format, from compiler->next on. */
#pragma once

#include "printfmt/terms.h"

/** Reads a comma and an expression, and gives its term. */
uint32_t reel_parse_print_argument(struct reel_compiler *compiler);
/** Reads adjacent string literals, and appends what lies between their quotes, with the escapes still in it. */
void reel_parse_print_string(struct reel_compiler *compiler, struct reel_buffer *text);
