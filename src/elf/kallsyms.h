/* The kernel's list of its symbols, in the text form of /proc/kallsyms. */
#pragma once

#include <stdio.h>

#include "elf/symtab.h"

#define REEL_MAX_KALLSYMS REEL_MIB(512)

struct reel_kallsyms_line {
	uint64_t address;	   // 0 if the kernel hides it.
	char type;		   // As nm prints it.
	const char *name, *module; // Borrowed. The module is in brackets, "[bpf]" too; NULL for the kernel itself.
};

/** Reads the running kernel's list line by line. Stopping early spares the kernel printing the rest. Zero it first. */
struct reel_kallsyms_reader {
	FILE *file; // Both owned.
	char *text;
	size_t capacity;
};

struct reel_error *reel_kallsyms_reader_open(struct reel_kallsyms_reader *reader);
/** False at the end, or if the reader is not open. The line lasts until the next call. */
bool reel_kallsyms_reader_next(struct reel_kallsyms_reader *reader, struct reel_kallsyms_line *line);
void reel_kallsyms_reader_release(struct reel_kallsyms_reader *reader);

/** Appends the name under which the kernel knows the module at that path, or of that name in brackets. */
void reel_module_name(const char *path, struct reel_buffer *name);

struct reel_module_symbols {
	const char *name; // Borrowed from the text; in brackets.
	struct reel_symtab table;
	uint64_t first_code; // The lowest address of a function.
};

/** A zeroed list is empty. */
struct reel_kallsyms {
	struct reel_buffer text;
	struct reel_symtab core;
	REEL_VEC(struct reel_module_symbols) modules;
};

/** Parses list->text in place, passing over malformed lines and hidden addresses. False when memory runs out. */
bool reel_kallsyms_parse(struct reel_kallsyms *list);
/** `name` is in brackets. NULL if the list has no such module. */
const struct reel_module_symbols *reel_kallsyms_module(const struct reel_kallsyms *list, const char *name);
/** Appends the lines of the module at `path`, from a text that has not been parsed. */
void reel_kallsyms_extract(struct reel_bytes text, const char *path, struct reel_buffer *out);
void reel_kallsyms_release(struct reel_kallsyms *list);
