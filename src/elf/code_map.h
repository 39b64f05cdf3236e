/*
 * Where the functions of a program or library lie, for placing probes. Names come from every symbol table that the file
 * and its debug files have. Bounds come from the unwind table, which a stripped file keeps, or else from the symbols.
 * Addresses are those of the file's own headers. One thread at a time.
 */
#pragma once

#include <elfutils/libdw.h>

#include "elf/elf_file.h"

struct reel_code_symbol {
	uint64_t start, size;
	const char *name; // Borrowed from a file; mangled.
	bool is_indirect; // An IFUNC: it only picks the implementation.
	bool is_outdated; // A symbol version that new programs no longer link to.
	bool is_label;	  // Not declared as a function.
	bool is_plt;	  // A stub that calls `name` in another file.
	uint8_t other;	  // st_other.
};

/** A function, or a part that the compiler split off one. */
struct reel_code_range {
	uint64_t start, end;
	const char *name;      // Borrowed; "" if it has none.
	bool has_landing_pads; // Exceptions enter it at places that no branch names.
	bool is_go;
};

struct reel_code {
	struct reel_elf *file;			   // Owned.
	REEL_VEC(struct reel_elf *) debug_files;   // Owned.
	REEL_VEC(struct reel_code_symbol) symbols; // Those in code, by address.
	REEL_VEC(struct reel_code_range) unwound;  // From the unwind table, by address.
	REEL_VEC(struct reel_code_range) stubs;	   // The PLT sections.
	Dwarf_CFI *cfi;				   // Owned; or NULL.
	bool is_go, go_uses_registers;
};

/** `code` starts zeroed. Open it, add any debug files, and then index it. */
struct reel_error *reel_code_open(struct reel_code *code, int fd);
/** Takes over the file, which may be NULL. */
struct reel_error *reel_code_add_debug_file(struct reel_code *code, struct reel_elf *debug);
struct reel_error *reel_code_index(struct reel_code *code);
void reel_code_release(struct reel_code *code);

/** False if no function is known to hold the address. */
bool reel_code_range_at(const struct reel_code *code, uint64_t address, struct reel_code_range *range);
/** False unless exactly one symbol has the name. */
bool reel_code_find_variable(const struct reel_code *code, struct reel_bytes name, uint64_t *address);
bool reel_code_is_stub(const struct reel_code *code, uint64_t address);
/** The place in the file of an address in its code, or else in its writable data. */
struct reel_error *reel_code_offset(const struct reel_code *code, uint64_t address, bool is_code, uint64_t *offset);
/** False unless all the bytes lie in one segment of the file. */
bool reel_code_read(const struct reel_code *code, uint64_t address, void *data, size_t size);

enum reel_frame_state { REEL_FRAME_UNKNOWN, REEL_FRAME_ABSENT, REEL_FRAME_PRESENT };

/** Whether the function has moved the stack pointer from where it was at the entry, by the unwind table. */
enum reel_frame_state reel_code_frame_at(const struct reel_code *code, uint64_t address);
