/* From an ELF file's symbol tables and call stubs to our own table. Names stay in the file, which must outlive it. */
#pragma once

#include "elf/elf_file.h"
#include "elf/symtab.h"

/** A symbol table section with its strings. */
struct reel_elf_table {
	Elf_Data *entries; // Borrowed.
	size_t count;
	struct reel_bytes strings;
};

/** Empty if the section is NULL or malformed. */
struct reel_elf_table reel_elf_table_open(const struct reel_elf *file, Elf_Scn *section);
/** Fills in the entry and gives its name; NULL if it has none or is malformed. */
const char *reel_elf_table_get(const struct reel_elf_table *table, size_t index, GElf_Sym *symbol);

/* These give false when memory runs out. What is malformed is passed over. */

/** `type` is SHT_SYMTAB or SHT_DYNSYM. In a kernel module, addresses count from the start of its text. */
bool reel_elf_add_symbols(const struct reel_elf *file, uint32_t type, struct reel_symtab *table);
/** The functions in a Go program's own table, which stripping leaves in place. */
bool reel_elf_add_go_symbols(const struct reel_elf *file, struct reel_symtab *table);
/** The code to which signal handlers return, if this is a C library whose `table` has no name for it. */
bool reel_elf_add_signal_return(const struct reel_elf *file, struct reel_symtab *table);
/** Call this last: a stub for an indirect function takes the name of a symbol that is in the table already. */
bool reel_elf_add_plt(const struct reel_elf *file, struct reel_symtab *table);
