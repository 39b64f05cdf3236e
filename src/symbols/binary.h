/* One build of a program or library: parsed once, however many processes, paths or inputs map it. */
#pragma once

#include <pthread.h>

#include "elf/symtab.h"
#include "symbols/files/finder.h"
#include "tasks/maps.h"

struct reel_binary {
	const struct reel_finder *finder; // Borrowed.
	struct reel_wanted wanted;	  // Its path is owned.
	struct reel_elf *code;		  // Owned; NULL if only a debug file was found.
	struct reel_elf *debug;		  // Owned; a separate file with the symbol table, or NULL.
	struct reel_elf *mini;		  // Owned; MiniDebugInfo, or NULL.
	struct reel_symtab table;
	bool is_stripped; // It has only the symbols that it exports.

	pthread_mutex_t lock; // Once the binary is shared, guards the rest, and all use of the files' handles.
	bool sought_dwarf;
	struct reel_elf *dwarf;	      // Owned; NULL if there is none, or it is in one of the files above.
	struct reel_cfi *cfi;	      // Owned; NULL until the first unwinding.
	struct reel_sources *sources; // Owned; NULL until the first source line or inlined frame.
};

/** With the lock held: the file that has the DWARF, or NULL. */
const struct reel_elf *reel_binary_dwarf(struct reel_binary *binary);

/** A stretch of an address space in which adding `bias` gives the addresses that a file's symbols use. */
struct reel_address_range {
	uint64_t start, size, bias;
};

/** The part of the mapping around `ip` that belongs to one segment. False if `ip` is in none. */
bool reel_binary_stretch(const struct reel_binary *binary, const struct reel_mapping *mapping, uint64_t ip,
			 struct reel_address_range *stretch);
