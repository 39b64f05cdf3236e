#include "recorder/stacks/unwinder.h"

#include <pthread.h>

#include "base/hash.h"
#include "base/units.h"
#include "elf/elf_symbols.h"
#include "os/blocked_thread.h"
#include "recorder/stacks/hotspot_frames.h"
#include "symbols/files/cache.h"
#include "symbols/files/identity.h"
#include "symbols/jit.h"

#define MAX_MEMORY REEL_MIB(80)
#define MAX_FILES 1024
#define MAX_RUNTIMES 256
#define MAX_IDLE REEL_SECONDS(60)
#define RETRY_INTERVAL REEL_SECONDS(1)
/** To read .debug_frame, libdw reads all debug information. */
#define MAX_DEBUG_INFO REEL_MIB(16)
#define BYTES_PER_FILE REEL_KIB(16)
#define BYTES_PER_SYMBOL 160

struct code_file {
	uint64_t key;
	struct reel_elf *elf; // Owned; NULL if it could not be opened, or is no ELF file of this architecture.
	struct reel_cfi *cfi; // Owned; NULL along with it.
	struct reel_symtab symbols;
	bool has_symbols;
	bool is_generated; // It was opened, and holds code without being an ELF file.
	uint32_t tried_pid;
	uint64_t tried_at, used_at;
	size_t memory; // As counted in the unwinder's.
};

/** A process with generated code. */
struct runtime {
	struct reel_hotspot *jvm; // Owned; NULL unless it is a JVM that keeps no frame pointers.
	uint64_t libjvm;	  // Where that is mapped, or 0.
	uint64_t checked_at, used_at;
};

struct reel_unwinder {
	const struct reel_architecture *architecture; // Static; NULL if we cannot unwind it.
	struct reel_keeper *keeper;		      // Borrowed; or NULL.
	pthread_mutex_t lock;			      // Guards the rest.
	struct reel_table files;		      // By a hash of their identity; owned.
	struct reel_table runtimes;		      // By pid; owned.
	size_t memory;
};

/** One call's view of a process. */
struct process {
	struct reel_unwinder *unwinder; // All borrowed.
	uint32_t pid;
	const struct reel_maps *maps;
	uint64_t now;
	const struct reel_mapping *mapping; // Of the latest address, and its file or NULL.
	struct code_file *file;
};

struct reel_unwinder *reel_unwinder_new(const struct reel_meta *meta, struct reel_keeper *keeper)
{
	struct reel_unwinder *unwinder = malloc(sizeof *unwinder);
	if (unwinder)
		*unwinder =
			(struct reel_unwinder){ reel_architecture_of(meta), keeper, .lock = PTHREAD_MUTEX_INITIALIZER };
	return unwinder;
}

static void free_file(struct code_file *file)
{
	reel_symtab_release(&file->symbols);
	reel_cfi_free(file->cfi);
	reel_elf_free(file->elf);
	free(file);
}

/** Drops those that were last used before `time`. */
static void drop_runtimes(struct reel_unwinder *unwinder, uint64_t time)
{
	struct reel_table_slot *slot;
	for (size_t at = 0; (slot = reel_table_next(&unwinder->runtimes, &at));) {
		struct runtime *runtime = slot->value.pointer;
		if (runtime->used_at >= time)
			continue;
		reel_hotspot_free(runtime->jvm);
		free(runtime);
		reel_table_remove(&unwinder->runtimes, slot->key);
		at = 0;
	}
}

void reel_unwinder_free(struct reel_unwinder *unwinder)
{
	if (!unwinder)
		return;
	REEL_EACH_ENTRY(slot, &unwinder->files)
		free_file(slot->value.pointer);
	reel_table_release(&unwinder->files);
	drop_runtimes(unwinder, UINT64_MAX);
	reel_table_release(&unwinder->runtimes);
	pthread_mutex_destroy(&unwinder->lock);
	free(unwinder);
}

/* Files */

static void recount(struct reel_unwinder *unwinder, struct code_file *file)
{
	unwinder->memory -= file->memory;
	file->memory = file->cfi ? BYTES_PER_FILE + reel_cfi_memory(file->cfi) : sizeof *file;
	file->memory += file->symbols.symbols.count * BYTES_PER_SYMBOL;
	unwinder->memory += file->memory;
}

/** Drops the file that was used least lately, if that was before `time`. */
static bool drop_oldest(struct reel_unwinder *unwinder, uint64_t time)
{
	struct code_file *oldest = NULL;
	REEL_EACH_ENTRY(slot, &unwinder->files) {
		struct code_file *file = slot->value.pointer;
		oldest = file->used_at < (oldest ? oldest->used_at : time) ? file : oldest;
	}
	if (!oldest)
		return false;
	unwinder->memory -= oldest->memory;
	reel_table_remove(&unwinder->files, oldest->key);
	free_file(oldest);
	return true;
}

static const struct reel_elf *own_debug_file(void *elf)
{
	GElf_Shdr info = { 0 };
	reel_elf_section(elf, ".debug_info", &info);
	return info.sh_size <= MAX_DEBUG_INFO ? elf : NULL;
}

static void open_file(struct process *process, const struct reel_mapping *mapping, struct code_file *file)
{
	struct reel_unwinder *unwinder = process->unwinder;
	file->tried_pid = process->pid;
	file->tried_at = process->now;
	if (mapping->image->path[0] == '[') {
		file->elf = reel_vdso_is_like_ours(mapping->start) ? reel_elf_own_vdso() : NULL;
	} else {
		REEL_AUTO_CLOSE int fd = reel_keeper_open(unwinder->keeper, process->pid, mapping);
		file->elf = fd < 0 ? NULL : reel_elf_open(fd);
		file->is_generated = fd >= 0 && !file->elf;
	}
	if (file->elf && file->elf->header.e_machine == unwinder->architecture->machine)
		file->cfi = reel_cfi_new(unwinder->architecture, file->elf, own_debug_file, file->elf);
	if (!file->cfi || !reel_elf_is_unchanged(file->elf)) {
		reel_cfi_free(REEL_TAKE(file->cfi));
		reel_elf_free(REEL_TAKE(file->elf));
	}
	recount(unwinder, file);
}

static uint64_t key_of(const struct reel_image *image)
{
	const struct reel_file_identity *identity = &image->identity;
	if (identity->build_id.size)
		return reel_hash_bytes(identity->build_id.bytes, sizeof identity->build_id.bytes);
	const uint64_t parts[] = { identity->major, identity->minor, identity->inode, identity->generation,
				   reel_hash_bytes(image->path, strlen(image->path)) };
	return reel_hash_bytes(parts, sizeof parts);
}

/** NULL for memory that is no file's, or when memory runs out. */
static struct code_file *file_of(struct process *process, const struct reel_mapping *mapping)
{
	const char *path = mapping->image->path;
	if (reel_path_is_anonymous(path) || (path[0] == '[' && strcmp(path, REEL_VDSO_NAME) != 0))
		return NULL;
	struct reel_table *files = &process->unwinder->files;
	uint64_t key = key_of(mapping->image);
	struct code_file *file = reel_table_get(files, key);
	if (!file) {
		union reel_value *slot = (file = calloc(1, sizeof *file)) ? reel_table_put(files, key) : NULL;
		if (!slot) {
			free(file);
			return NULL;
		}
		slot->pointer = file;
		file->key = key;
	}
	// A file that was out of reach through a process that had gone may be within reach through the next.
	if (!file->elf && !file->is_generated &&
	    (!file->tried_at || file->tried_pid != process->pid || process->now - file->tried_at > RETRY_INTERVAL))
		open_file(process, mapping, file);
	file->used_at = process->now;
	return file;
}

/** Sets the process's mapping and file to those of the address. False if no code is mapped there. */
static bool move_to(struct process *process, uint64_t address)
{
	if (process->mapping && address >= process->mapping->start && address < process->mapping->end)
		return true;
	const struct reel_mapping *mapping = reel_maps_find(process->maps, address);
	if (!mapping || mapping->misc & REEL_MISC_MMAP_DATA)
		return false;
	process->mapping = mapping;
	process->file = file_of(process, mapping);
	return true;
}

/** From an address in the current mapping to the one that its ELF file uses. */
static bool to_file_address(const struct process *process, uint64_t *address)
{
	const struct reel_mapping *mapping = process->mapping;
	// Some kernels report the vdso's address in place of an offset.
	uint64_t offset = *address - mapping->start + (mapping->image->path[0] == '[' ? 0 : mapping->offset);
	REEL_EACH(segment, &process->file->elf->segments) {
		if (offset >= segment->offset && offset - segment->offset < segment->file_size) {
			*address = offset - segment->offset + segment->address;
			return true;
		}
	}
	return false;
}

/* Generated code */

static bool is_libjvm(const struct reel_mapping *mapping)
{
	return mapping && !(mapping->misc & REEL_MISC_MMAP_DATA) &&
	       !strncmp(reel_path_base_name(mapping->image->path), "libjvm.so", strlen("libjvm.so"));
}

static void look_for_jvm(struct process *process, struct runtime *runtime)
{
	reel_hotspot_free(runtime->jvm);
	*runtime = (struct runtime){ .checked_at = process->now };
	const struct reel_mapping *mapping = reel_maps_next(process->maps, 0);
	while (mapping && !is_libjvm(mapping))
		mapping = reel_maps_next(process->maps, mapping->end);
	// The mapping's first and last page can hold bytes of other segments, or of none.
	uint64_t middle = mapping ? mapping->start + (mapping->end - mapping->start) / 2 : 0, own = middle;
	if (!mapping || !move_to(process, own) || !process->file || !process->file->elf ||
	    !to_file_address(process, &own))
		return;
	runtime->libjvm = mapping->start;
	runtime->jvm = reel_hotspot_new(process->pid, process->file->elf, middle - own);
}

static struct reel_unwind_step step_in_generated_code(struct process *process, uint64_t address, bool is_exact)
{
	struct reel_table *runtimes = &process->unwinder->runtimes;
	struct runtime *runtime = reel_table_get(runtimes, process->pid);
	if (!runtime) {
		if (runtimes->count >= MAX_RUNTIMES)
			drop_runtimes(process->unwinder, process->now);
		union reel_value *slot =
			(runtime = calloc(1, sizeof *runtime)) ? reel_table_put(runtimes, process->pid) : NULL;
		if (!slot) {
			free(runtime);
			return (struct reel_unwind_step){ .kind = REEL_STEP_UNKNOWN };
		}
		slot->pointer = runtime;
	}
	if (runtime->libjvm ? !is_libjvm(reel_maps_find(process->maps, runtime->libjvm)) :
			      process->now - runtime->checked_at > RETRY_INTERVAL)
		look_for_jvm(process, runtime);
	runtime->used_at = process->now;
	return runtime->jvm ? reel_hotspot_step(runtime->jvm, address, is_exact, process->now) :
			      (struct reel_unwind_step){ .kind = REEL_STEP_GENERATED };
}

/* Walking */

static struct reel_unwind_step step_at(void *context, uint64_t address, bool is_exact)
{
	struct process *process = context;
	if (!move_to(process, address))
		return (struct reel_unwind_step){ .kind = REEL_STEP_NO_CODE };
	struct code_file *file = process->file;
	const struct reel_image *image = process->mapping->image;
	if (!file || !file->elf) {
		bool is_generated = reel_path_is_anonymous(image->path) || (file && file->is_generated) ||
				    (reel_path_is_memfd(image->path) && !image->identity.build_id.size);
		return is_generated ? step_in_generated_code(process, address, is_exact) :
				      (struct reel_unwind_step){ .kind = REEL_STEP_UNKNOWN };
	}
	// A walk is done with each rule before it asks for the next.
	reel_cfi_trim(file->cfi);
	struct reel_unwind_step step;
	if (!to_file_address(process, &address) || !reel_cfi_find(file->cfi, address, &step))
		step = (struct reel_unwind_step){ .kind = REEL_STEP_UNKNOWN };
	recount(process->unwinder, file);
	return step;
}

/** Reads only what is mapped as code, and only from the process that the stack is from. */
static bool read_code(void *context, uint64_t address, void *bytes, size_t size)
{
	struct process *process = context;
	if (!move_to(process, address) || process->mapping->end - address < size)
		return false;
	const struct reel_mapping *mapping = process->mapping;
	if (process->file && process->file->elf)
		return reel_elf_read(process->file->elf, address - mapping->start + mapping->offset, bytes, size);
	return reel_thread_memory_read(process->pid, address, bytes, size) == size;
}

static struct process enter(struct reel_unwinder *unwinder, uint32_t pid, const struct reel_maps *maps)
{
	pthread_mutex_lock(&unwinder->lock);
	return (struct process){ unwinder, pid, maps, .now = reel_clock_now(CLOCK_MONOTONIC) };
}

/** The files of this call stay even beyond the limit, or each stack would read them again. */
static void leave(const struct process *process)
{
	struct reel_unwinder *unwinder = process->unwinder;
	while (unwinder->memory > MAX_MEMORY || unwinder->files.count > MAX_FILES)
		if (!drop_oldest(unwinder, process->now))
			break;
	pthread_mutex_unlock(&unwinder->lock);
}

void reel_unwinder_walk(struct reel_unwinder *unwinder, uint32_t pid, const struct reel_maps *maps,
			const struct reel_user_state *thread, struct reel_walk *walk)
{
	walk->frames.count = 0;
	walk->is_whole = walk->lacks_frame_pointer = false;
	if (!unwinder->architecture)
		return;
	struct process process = enter(unwinder, pid, maps);
	reel_walk_stack(unwinder->architecture, &(struct reel_code_source){ step_at, read_code, &process }, thread,
			walk);
	leave(&process);
}

static uint64_t find_function(struct process *process, uint64_t address, struct reel_buffer *name)
{
	uint64_t own = address;
	if (!move_to(process, address) || !process->file || !process->file->elf || !to_file_address(process, &own))
		return 0;
	struct code_file *file = process->file;
	struct reel_symtab *symbols = &file->symbols;
	if (name && !file->has_symbols) {
		file->has_symbols = reel_elf_add_symbols(file->elf, SHT_SYMTAB, symbols) &&
				    reel_elf_add_symbols(file->elf, SHT_DYNSYM, symbols) && reel_symtab_finish(symbols);
		if (!file->has_symbols)
			reel_symtab_release(symbols);
		recount(process->unwinder, file);
	}
	uint64_t start = reel_cfi_function_start(file->cfi, own);
	size_t range = file->has_symbols ? reel_symtab_find(&symbols->index, own) : 0;
	if (file->has_symbols && symbols->owners.items[range] != REEL_NO_SYMBOL) {
		start = start ?: symbols->origins.items[range];
		if (name)
			reel_symtab_name(symbols, symbols->owners.items[range], true, name);
	}
	return start ? address - (own - start) : 0;
}

uint64_t reel_unwinder_function(struct reel_unwinder *unwinder, uint32_t pid, const struct reel_maps *maps,
				uint64_t address, struct reel_buffer *name)
{
	if (name)
		name->size = 0;
	if (!unwinder->architecture)
		return 0;
	struct process process = enter(unwinder, pid, maps);
	uint64_t start = find_function(&process, address, name);
	leave(&process);
	return start;
}

void reel_unwinder_tidy(struct reel_unwinder *unwinder)
{
	struct process process = enter(unwinder, 0, NULL);
	while (drop_oldest(unwinder, reel_sub_saturating(process.now, MAX_IDLE)))
		continue;
	drop_runtimes(unwinder, reel_sub_saturating(process.now, MAX_IDLE));
	leave(&process);
}
