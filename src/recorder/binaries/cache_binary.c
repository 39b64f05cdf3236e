#include "recorder/binaries/cache_binary.h"

#include <unistd.h>

#include "base/hash.h"
#include "symbols/files/finder.h"

#define DEBUG_SEARCH_PATIENCE REEL_SECONDS(2)

/** How much a file of some build can tell: stripping leaves the build id as it is. */
static unsigned worth(const struct reel_elf *file)
{
	return file ? 1U + reel_elf_has_symtab(file) + reel_elf_has_dwarf(file) : 0;
}

/** NULL unless the cache has that very build: perf caches by hard link, so its entry can have been written over. */
static struct reel_elf *open_cached(struct reel_cache_writer *writer, const struct reel_cache_key *key,
				    bool has_build_id)
{
	REEL_AUTO_CLOSE int fd = reel_cache_open(writer->directory, key);
	REEL_AUTO(reel_elf) file = fd < 0 ? NULL : reel_elf_open(fd);
	if (!file || (has_build_id && !reel_build_id_matches(&file->build_id, &key->id)))
		return NULL;
	reel_cache_touch(writer, key);
	return REEL_TAKE(file);
}

/** A descriptor of the mapped content that cannot block, or -1 and in *problem why. */
static int open_original(struct reel_keeper *keeper, const struct reel_image *image, const char *path,
			 const char **problem)
{
	struct reel_open_file loan;
	pthread_mutex_lock(&keeper->lock);
	bool is_held = reel_open_files_borrow(&keeper->files, &image->identity, &loan);
	pthread_mutex_unlock(&keeper->lock);
	// Without a build id, it may never have been an ELF file.
	*problem = is_held			 ? "it was written over" :
		   image->identity.build_id.size ? "it had gone before it could be opened" :
						   NULL;
	if (is_held && !loan.file.is_remote) {
		if (loan.is_copy || reel_mapped_file_is_intact(&loan.file))
			return loan.file.fd;
		close(loan.file.fd);
	}
	if (!is_held || !loan.file.is_remote) {
		struct reel_mmap_record map = { .identity = image->identity, .path = path };
		if (!image->identity.build_id.size)
			return -1;
		loan.file = reel_mapped_file_open(&keeper->caller, &map);
	}
	if (!loan.file.is_remote)
		return loan.file.fd;
	*problem = "it was written over, or its mount does not answer";
	return reel_mapped_file_copy(&keeper->caller, &loan.file);
}

struct debug_search {
	struct reel_timed_call call;
	struct reel_meta *meta; // Owned, as all the rest; it says that the file is from this machine.
	struct reel_elf *code;
	struct reel_elf *debug, *supplement; // Or NULL.
	char *path;
};

static void free_search(struct reel_timed_call *call)
{
	struct debug_search *search = REEL_CONTAINER(call, struct debug_search, call);
	reel_meta_free(search->meta);
	reel_elf_free(search->code);
	reel_elf_free(search->debug);
	reel_elf_free(search->supplement);
	free(search->path);
	free(search);
}

static void run_search(struct reel_timed_call *call)
{
	struct debug_search *search = REEL_CONTAINER(call, struct debug_search, call);
	const struct reel_finder finder = { 0 };
	const struct reel_wanted wanted = { search->meta, .path = search->path };
	if (!reel_elf_has_dwarf(search->code))
		search->debug = reel_find_debug(&finder, &wanted, search->code, reel_elf_has_dwarf);
	if (!search->debug && !reel_elf_has_symtab(search->code))
		search->debug = reel_find_debug(&finder, &wanted, search->code, reel_elf_has_symtab);
	search->supplement = reel_find_supplement(&finder, &wanted, search->debug ? search->debug : search->code);
}

static struct reel_error *save_debug_file(struct reel_cache_writer *writer, const struct reel_cache_key *key,
					  const struct reel_elf *file)
{
	REEL_AUTO(reel_elf) cached = open_cached(writer, key, file && file->build_id.size);
	if (worth(file) <= worth(cached))
		return NULL;
	return file->fd < 0 ? reel_cache_put_bytes(writer, key, reel_elf_bytes(file)) :
			      reel_cache_put_file(writer, key, file->fd);
}

/** Takes over `code`. A package upgrade replaces the debug files too, so they are cached with it. */
static struct reel_error *save_debug_files(struct reel_keeper *keeper, struct reel_cache_writer *writer,
					   struct reel_cache_key key, struct reel_elf *code)
{
	key.leaf = REEL_LEAF_DEBUG;
	struct debug_search *search = malloc(sizeof *search);
	if (!search) {
		reel_elf_free(code);
		return reel_error_nomem();
	}
	// A debug link leads into the binary's own folder, which may hang.
	uint64_t folder = reel_hash_bytes(key.path, reel_path_base_name(key.path) - key.path);
	*search = (struct debug_search){ { run_search, free_search, folder, DEBUG_SEARCH_PATIENCE },
					 reel_meta_new(false),
					 code,
					 .path = strdup(key.path) };
	struct reel_error *error = search->meta && search->path ? NULL : reel_error_nomem();
	if (!error && !reel_timed_call_run(&keeper->caller, &search->call))
		return save_debug_file(writer, &key, NULL);
	error = error ? error : save_debug_file(writer, &key, search->debug);
	if (!error && search->supplement)
		error = save_debug_file(
			writer, &(struct reel_cache_key){ search->supplement->build_id, "[dwz]", REEL_LEAF_DEBUG },
			search->supplement);
	free_search(&search->call);
	return error;
}

struct reel_error *reel_cache_binary(struct reel_keeper *keeper, struct reel_cache_writer *writer,
				     const struct reel_meta *meta, const struct reel_image *image)
{
	REEL_AUTO_FREE char *path = strndup(image->path, reel_path_live_length(image->path));
	REEL_TRY_ALLOC(path);
	struct reel_wanted wanted = { meta, path, .identity = image->identity };
	struct reel_cache_key key = { reel_wanted_id(&wanted), path, REEL_LEAF_ELF };
	const char *problem;
	REEL_AUTO_CLOSE int fd = open_original(keeper, image, path, &problem);
	REEL_AUTO(reel_elf) original = fd < 0 ? NULL : reel_elf_open(fd);
	REEL_AUTO(reel_elf) cached = open_cached(writer, &key, image->identity.build_id.size);
	if (!original && !cached)
		return problem && fd < 0 ? reel_error_new(REEL_ERR_SYSTEM, "%s", problem) : NULL;
	if (worth(original) <= worth(cached))
		return save_debug_files(keeper, writer, key, REEL_TAKE(cached));
	REEL_TRY(reel_cache_put_file(writer, &key, fd));
	return save_debug_files(keeper, writer, key, REEL_TAKE(original));
}
