#include "symbols/files/finder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>
#include <zlib.h>

#include "format/features.h"
#include "os/io.h"
#include "os/process.h"
#include "symbols/files/bundle.h"
#include "symbols/files/debuginfod.h"

#define DEBUG_ROOT "/usr/lib/debug"

static void raise_problem(enum reel_problem *problem, enum reel_problem found)
{
	*problem = REEL_MAX(*problem, found);
}

int reel_find_stored(const struct reel_finder *finder, const struct reel_meta *meta, const struct reel_cache_key *key)
{
	int fd = reel_bundle_open(meta, key);
	return fd >= 0 ? fd : reel_cache_open(finder->cache, key);
}

/* The recorded path */

enum view { VIEW_OURS, VIEW_PROCESS_ROOT, VIEW_PROCESS_MAP, VIEW_END };

/** A process that still lives can reach a file that is deleted, or is in its own mount namespace. */
static int open_view(const struct reel_wanted *wanted, enum view view)
{
	if (wanted->path[0] != '/' || (view != VIEW_OURS && (!wanted->pid || !reel_is_from_here(wanted->meta))))
		return -1;
	uint32_t tid = view == VIEW_OURS ? 0 : reel_process_living_thread(wanted->pid);
	if (view == VIEW_PROCESS_ROOT)
		return reel_open_formatted("/proc/%u/root%s", tid, wanted->path);
	if (view == VIEW_PROCESS_MAP)
		return reel_open_formatted("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, wanted->start, wanted->end);
	return reel_io_open_regular(AT_FDCWD, wanted->path);
}

int reel_find_by_path(const struct reel_finder *finder, const struct reel_wanted *wanted, enum reel_problem *problem)
{
	raise_problem(problem, REEL_PROBLEM_MISSING);
	// A copy cannot have the inode. The user vouches for it.
	int copy = finder->symfs ? reel_open_formatted("%s/%s", finder->symfs, wanted->path) : -1;
	if (copy >= 0 || (finder->symfs && !wanted->identity.inode))
		return copy;
	if (!reel_is_from_here(wanted->meta)) {
		raise_problem(problem, REEL_PROBLEM_OTHER_MACHINE);
		return -1;
	}
	if (!wanted->identity.inode)
		return open_view(wanted, VIEW_OURS);
	for (enum view view = VIEW_OURS; view < VIEW_END; view++) {
		REEL_AUTO_CLOSE int fd = open_view(wanted, view);
		if (fd < 0)
			continue;
		if (reel_identity_has_inode(&wanted->identity, fd))
			return reel_take_fd(&fd);
		raise_problem(problem, REEL_PROBLEM_OTHER_BUILD);
	}
	return -1;
}

/* ELF files */

struct search {
	const struct reel_finder *finder; // Borrowed.
	const struct reel_wanted *wanted; // Borrowed.
	struct reel_build_id id;	  // What a candidate must have; or size 0.
	bool checks_crc;
	uint32_t crc;
	reel_elf_test_fn *test;
	struct reel_elf *found; // Owned.
	enum reel_problem problem;
};

static bool has_crc(const struct reel_elf *file, uint32_t crc)
{
	uint8_t piece[REEL_KIB(64)];
	uLong sum = 0;
	for (uint64_t at = 0, end = file->status.st_size; at < end; at += sizeof piece) {
		size_t size = REEL_MIN(sizeof piece, end - at);
		if (!reel_elf_read(file, at, piece, size))
			return false;
		sum = crc32_z(sum, piece, size);
	}
	return sum == crc;
}

/** Takes over the file, which may be NULL. */
static bool offer_file(struct search *search, struct reel_elf *candidate)
{
	REEL_AUTO(reel_elf) file = candidate;
	if (!file)
		return false;
	if ((search->id.size && !reel_build_id_matches(&search->id, &file->build_id)) ||
	    (search->checks_crc && !has_crc(file, search->crc)))
		raise_problem(&search->problem, REEL_PROBLEM_OTHER_BUILD);
	else if (search->test(file))
		search->found = REEL_TAKE(file);
	return search->found;
}

/** Takes over the descriptor, which may be -1. */
static bool offer(struct search *search, int fd)
{
	if (fd < 0)
		return false;
	struct reel_elf *file = reel_elf_open(fd);
	close(fd);
	if (!file)
		raise_problem(&search->problem, REEL_PROBLEM_MALFORMED);
	return offer_file(search, file);
}

static bool offer_stored(struct search *search, struct reel_build_id id, const char *leaf)
{
	struct reel_cache_key key = { id, search->wanted->path, leaf };
	return offer(search, reel_bundle_open(search->wanted->meta, &key)) ||
	       offer(search, reel_cache_open(search->finder->cache, &key));
}

static bool is_vdso(const struct reel_wanted *wanted)
{
	return !strcmp(wanted->path, REEL_VDSO_NAME);
}

static bool offer_from_symfs(struct search *search)
{
	const char *symfs = search->finder->symfs, *path = search->wanted->path;
	return symfs && (offer(search, reel_open_formatted("%s/%s", symfs, path)) ||
			 offer(search, reel_open_formatted("%s/%s", symfs, reel_path_base_name(path))));
}

/** Where distributions install debug files, under `root`. */
static bool offer_installed(struct search *search, const char *root)
{
	struct reel_label hex = reel_build_id_hex(&search->id);
	const char *path = search->wanted->path;
	if (!root)
		return false;
	return offer(search,
		     reel_open_formatted("%s" DEBUG_ROOT "/.build-id/%.2s/%s.debug", root, hex.text, hex.text + 2)) ||
	       offer(search, reel_open_formatted("%s" DEBUG_ROOT "/%s.debug", root, path)) ||
	       offer(search, reel_open_formatted("%s" DEBUG_ROOT "/%s", root, path));
}

static bool offer_vmlinux(struct search *search, const char *root)
{
	const char *release = reel_meta_string(search->wanted->meta, REEL_FEATURE_OSRELEASE);
	if (!root || !release || strcmp(search->wanted->path, REEL_KERNEL_NAME) != 0)
		return false;
	return offer(search, reel_open_formatted("%s" DEBUG_ROOT "/boot/vmlinux-%s", root, release)) ||
	       offer(search, reel_open_formatted("%s" DEBUG_ROOT "/lib/modules/%s/vmlinux", root, release)) ||
	       offer(search, reel_open_formatted("%s/boot/vmlinux-%s", root, release)) ||
	       offer(search, reel_open_formatted("%s/lib/modules/%s/build/vmlinux", root, release)) ||
	       offer(search, reel_open_formatted("%s/vmlinux", root));
}

static bool offer_linked(struct search *search, const char *root, const char *name)
{
	const char *path = search->wanted->path;
	int folder = (int)(reel_path_base_name(path) - path);
	return root && (offer(search, reel_open_formatted("%s%.*s%s", root, folder, path, name)) ||
			offer(search, reel_open_formatted("%s%.*s.debug/%s", root, folder, path, name)) ||
			offer(search, reel_open_formatted("%s" DEBUG_ROOT "%.*s%s", root, folder, path, name)));
}

static bool find_code_by_id(struct search *search)
{
	const struct reel_wanted *wanted = search->wanted;
	if (is_vdso(wanted))
		return offer_file(search, reel_elf_own_vdso()) || offer_stored(search, search->id, REEL_LEAF_VDSO);
	return offer_from_symfs(search) || offer(search, open_view(wanted, VIEW_OURS)) ||
	       offer_stored(search, search->id, REEL_LEAF_ELF) || offer(search, open_view(wanted, VIEW_PROCESS_ROOT)) ||
	       offer(search, open_view(wanted, VIEW_PROCESS_MAP)) ||
	       offer(search, reel_debuginfod_open(search->finder->debuginfod, &search->id, false));
}

static bool has_code_of_size(const struct reel_elf *file, uint64_t size)
{
	REEL_EACH(segment, &file->segments) {
		if (segment->is_executable && size - segment->file_size < 2 * (uint64_t)getpagesize())
			return true;
	}
	return false;
}

static bool find_code_without_id(struct search *search)
{
	const struct reel_wanted *wanted = search->wanted;
	struct reel_cache_key key = { reel_wanted_id(wanted), wanted->path,
				      is_vdso(wanted) ? REEL_LEAF_VDSO : REEL_LEAF_ELF };
	// A path alone can mean different files over time, so only this recording's own bundle is asked for it.
	if (offer(search, wanted->identity.inode ? reel_find_stored(search->finder, wanted->meta, &key) :
						   reel_bundle_open(wanted->meta, &key)))
		return true;
	if (is_vdso(wanted)) {
		raise_problem(&search->problem, REEL_PROBLEM_OTHER_MACHINE);
		return reel_is_surely_from_here(wanted->meta) && reel_is_from_this_kernel(wanted->meta) &&
		       reel_vdso_is_like_ours(wanted->start) && offer_file(search, reel_elf_own_vdso());
	}
	REEL_AUTO_CLOSE int fd = reel_find_by_path(search->finder, wanted, &search->problem);
	// Copying over a file keeps its inode. A stamp has already told whether that happened.
	bool is_original =
		wanted->identity.inode ? reel_identity_has_inode(&wanted->identity, fd) : !search->finder->symfs;
	if (fd >= 0 && !(wanted->identity.generation >> 32) && is_original &&
	    reel_changed_since_recording(wanted->meta, fd)) {
		raise_problem(&search->problem, REEL_PROBLEM_OTHER_BUILD);
		return false;
	}
	// If nothing says where the recording is from, the size of the mapping is all that can speak for the file.
	bool is_doubtful = is_original && !wanted->identity.inode && !reel_is_surely_from_here(wanted->meta);
	if (offer(search, reel_take_fd(&fd)) && is_doubtful &&
	    !has_code_of_size(search->found, wanted->end - wanted->start)) {
		reel_elf_free(REEL_TAKE(search->found));
		raise_problem(&search->problem, REEL_PROBLEM_OTHER_BUILD);
	}
	return search->found;
}

struct reel_elf *reel_find_code(const struct reel_finder *finder, const struct reel_wanted *wanted,
				enum reel_problem *problem)
{
	struct search search = { finder, wanted, wanted->identity.build_id, .test = reel_elf_has_code,
				 .problem = REEL_PROBLEM_MISSING };
	if (!(search.id.size ? find_code_by_id : find_code_without_id)(&search))
		raise_problem(problem, search.problem);
	return search.found;
}

static bool find_debug_by_id(struct search *search)
{
	const char *symfs = search->finder->symfs;
	return offer_installed(search, symfs) || offer_vmlinux(search, symfs) || offer_installed(search, "") ||
	       offer_vmlinux(search, "") || offer_from_symfs(search) ||
	       offer_stored(search, search->id, REEL_LEAF_DEBUG) ||
	       offer(search, open_view(search->wanted, VIEW_OURS)) || offer_stored(search, search->id, REEL_LEAF_ELF);
}

struct reel_elf *reel_find_debug(const struct reel_finder *finder, const struct reel_wanted *wanted,
				 const struct reel_elf *code, reel_elf_test_fn *test)
{
	struct search search = { finder, wanted, code ? code->build_id : wanted->identity.build_id, .test = test };
	const char *link = code ? reel_elf_debug_link(code, &search.crc) : NULL;
	search.checks_crc = !search.id.size;
	if (search.id.size && find_debug_by_id(&search))
		return search.found;
	if (link && (offer_linked(&search, finder->symfs, link) || offer_linked(&search, "", link) ||
		     (!search.id.size && offer_stored(&search, reel_wanted_id(wanted), REEL_LEAF_DEBUG))))
		return search.found;
	offer(&search, reel_debuginfod_open(finder->debuginfod, &search.id, true));
	return search.found;
}

static bool is_supplement(const struct reel_elf *file)
{
	return (reel_elf_section(file, ".debug_str", NULL) || reel_elf_has_dwarf(file)) &&
	       !reel_elf_section(file, REEL_SUPPLEMENT_LINK, NULL);
}

struct reel_elf *reel_find_supplement(const struct reel_finder *finder, const struct reel_wanted *wanted,
				      const struct reel_elf *dwarf)
{
	struct reel_bytes link = reel_elf_section_bytes(reel_elf_section(dwarf, REEL_SUPPLEMENT_LINK, NULL));
	struct reel_cursor cursor = reel_cursor_make(link.data, link.size, false);
	const char *name = reel_cursor_string(&cursor), *path = wanted->path;
	if (!cursor.left || cursor.left > REEL_BUILD_ID_MAX)
		return NULL;
	REEL_LOCAL(reel_buffer) whole = { 0 };
	reel_buffer_printf(&whole, "%.*s%s", *name == '/' ? 0 : (int)(reel_path_base_name(path) - path), path, name);
	struct reel_wanted supplement = { wanted->meta, reel_buffer_string(&whole),
					  .identity.build_id.size = cursor.left };
	memcpy(supplement.identity.build_id.bytes, cursor.at, cursor.left);
	return reel_find_debug(finder, &supplement, NULL, is_supplement);
}
