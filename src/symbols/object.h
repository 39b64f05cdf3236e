/* An object: the names in all mappings of one file, of the kernel, or of one process's generated code. */
#pragma once

#include "elf/kallsyms.h"
#include "symbols/jit.h"
#include "symbols/registry.h"

enum reel_object_kind {
	REEL_OBJECT_NAMELESS, // Memory without code or symbols, or no mapping at all.
	REEL_OBJECT_FILE,
	REEL_OBJECT_JIT,
	REEL_OBJECT_SCRIPT, // One interpreted function. Its dso is the source file.
	REEL_OBJECT_KERNEL,
	REEL_OBJECT_MODULE,
	REEL_OBJECT_KSYMBOL,
};

struct reel_kallsyms_key {
	struct reel_build_id id;
	uint64_t text_address;
	bool is_module; // The list has that module alone. Otherwise the id and the address are the kernel's.
};

/** What gives the names in the mappings of one image. It is made when an address first falls in one of them. */
struct reel_object {
	struct reel_symtab_index index;
	const struct reel_function **functions; // Owned; by range. Each is set, atomically, when it is first hit.
	uint32_t *numbers; // Owned; theirs plus one, likewise. Unlike the functions, these stay in the cache.
	const struct reel_symtab *table;     // Borrowed.
	const struct reel_function *unknown; // Its dso is the object's.
	enum reel_object_kind kind;
	struct reel_wanted wanted;
	struct reel_binary *binary;	       // Borrowed; or NULL.
	const struct reel_kallsyms *kallsyms;  // Borrowed; or NULL.
	struct reel_kallsyms_key kallsyms_key; // Under which that list is stored.
	struct reel_jit *jit;		       // Owned; or NULL.
	uint64_t bias;			       // In the kernel, from an address to the table's.
	bool ignores_offset;		       // The vdso has no file, and some kernels report its address instead.
	enum reel_problem problem;
	bool had_unknown, had_ambiguous;  // Set atomically.
	bool cut_stacks;		  // Unwinding stopped in it, for want of its code. Set atomically.
	struct reel_table sites, inlined; // By address, and by mangled name. Guarded by the binary's lock.
	struct reel_arena arena;	  // For the sites.
	pthread_mutex_t loading;
	bool is_loaded;
};

/** Where an address was met. */
struct reel_sighting {
	const struct reel_meta *meta;
	const struct reel_tasks *tasks;
	struct reel_key key;
	uint32_t pid;
	const struct reel_mapping *mapping;
};

/** An object without names, for the loaders to fill in. It is freed by reel_object_free. */
struct reel_object *reel_object_new(void);
void reel_object_free(struct reel_object *object);
bool reel_object_name(struct reel_symbols *symbols, struct reel_object *object, const char *name, const char *path);
bool reel_object_use_table(struct reel_object *object, const struct reel_symtab *table);
/** Never NULL. `origin` gets the function's address, if it is known. `time` matters to JIT code. */
const struct reel_function *reel_object_function(struct reel_symbols *symbols, struct reel_object *object,
						 uint64_t address, uint64_t time, uint64_t *origin);

static inline bool reel_object_is_kernel(const struct reel_object *object)
{
	return object->kind >= REEL_OBJECT_KERNEL;
}
