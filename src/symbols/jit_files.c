#include "symbols/jit_files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "os/proc.h"
#include "os/process.h"
#include "symbols/files/bundle.h"

#define NAME_SIZE 48

/** Takes over the descriptor, which may be -1. */
static void read_file(int fd, struct reel_buffer *content)
{
	REEL_AUTO_CLOSE int owned = fd;
	reel_read_all(owned, REEL_MAX_JIT_FILE, content);
}

static void read_stored(const struct reel_symbols *symbols, const struct reel_object *object, const char *leaf,
			struct reel_buffer *content)
{
	const struct reel_wanted *wanted = &object->wanted;
	struct reel_cache_key key = { reel_wanted_id(wanted), REEL_JIT_NAME, leaf };
	// A pid alone means different processes over time, so only this recording's own bundle is asked for it.
	read_file(wanted->identity.generation ? reel_find_stored(&symbols->finder, wanted->meta, &key) :
						reel_bundle_open(wanted->meta, &key),
		  content);
}

/** The latest maps of the sighted process. A runtime may map its dump after its first code ran. */
static const struct reel_maps *latest_maps(const struct reel_sighting *sighting)
{
	struct reel_task task, next;
	reel_tasks_find(sighting->tasks, sighting->pid, sighting->pid, sighting->key, &task);
	while (reel_key_before(task.until, REEL_KEY_LAST) && !task.exited) {
		reel_tasks_find(sighting->tasks, sighting->pid, sighting->pid, task.until, &next);
		const struct reel_mapping *still = reel_maps_find(next.maps, sighting->mapping->start);
		if (next.born.position != task.born.position || !reel_key_before(task.until, next.until) || !still)
			break;
		task = next;
	}
	return task.maps;
}

static int open_dump(const struct reel_symbols *symbols, const struct reel_sighting *sighting,
		     const struct reel_maps *maps)
{
	for (const struct reel_mapping *mapping = reel_maps_next(maps, 0); mapping;
	     mapping = reel_maps_next(maps, mapping->end)) {
		const struct reel_image *image = mapping->image;
		if (!reel_jit_is_dump(image->path))
			continue;
		struct reel_wanted wanted = { sighting->meta, image->path,    image->identity,
					      sighting->pid,  mapping->start, mapping->end };
		enum reel_problem ignored = REEL_PROBLEM_NONE;
		return reel_find_by_path(&symbols->finder, &wanted, &ignored);
	}
	return -1;
}

/** Whether the process that has the pid now runs a program that the recorded one had mapped. */
static bool still_lives(uint32_t pid, const struct reel_maps *maps)
{
	char path[NAME_SIZE];
	snprintf(path, sizeof path, "/proc/%u/exe", reel_process_living_thread(pid));
	char program[PATH_MAX] = "";
	if (readlink(path, program, sizeof program - 1) <= 0)
		return false;
	for (const struct reel_mapping *mapping = reel_maps_next(maps, 0); mapping;
	     mapping = reel_maps_next(maps, mapping->end)) {
		if (!strcmp(mapping->image->path, program))
			return true;
	}
	return false;
}

static int open_map_under(const char *root, uint32_t pid)
{
	REEL_LOCAL(reel_buffer) path = { 0 };
	reel_buffer_printf(&path, "%s/tmp", root);
	REEL_AUTO_CLOSE int tmp = open(reel_buffer_string(&path), O_PATH | O_DIRECTORY | O_CLOEXEC);
	return reel_process_open_jit_map(tmp, pid);
}

static bool generates_code(const struct reel_maps *maps)
{
	for (const struct reel_mapping *mapping = reel_maps_next(maps, 0); mapping;
	     mapping = reel_maps_next(maps, mapping->end)) {
		const char *path = mapping->image->path;
		if (!(mapping->misc & REEL_MISC_MMAP_DATA) &&
		    (reel_path_is_anonymous(path) || reel_path_is_memfd(path)))
			return true;
	}
	return false;
}

/** Whether a later program of the same pid can have written its own map over the sighted one's. */
static bool has_successor(const struct reel_sighting *sighting)
{
	struct reel_task then, last;
	reel_tasks_find(sighting->tasks, sighting->pid, sighting->pid, sighting->key, &then);
	reel_tasks_find(sighting->tasks, sighting->pid, sighting->pid, REEL_KEY_LAST, &last);
	return last.program - then.program > 1 || (last.program != then.program && generates_code(last.maps));
}

static int open_map(const struct reel_symbols *symbols, const struct reel_sighting *sighting, bool is_alive)
{
	int fd = symbols->options.symfs ? open_map_under(symbols->options.symfs, sighting->pid) : -1;
	if (fd >= 0 || !reel_is_from_here(sighting->meta))
		return fd;
	if (!is_alive)
		return open_map_under("", sighting->pid);
	REEL_AUTO_CLOSE int tmp = reel_process_open_tmp(sighting->pid);
	return reel_process_open_jit_map(tmp, reel_proc_inner_id(sighting->pid) ?: sighting->pid);
}

/** From where the process wrote them. */
static void read_originals(const struct reel_symbols *symbols, const struct reel_sighting *sighting,
			   struct reel_jit *jit)
{
	const struct reel_maps *maps = latest_maps(sighting);
	bool is_alive = reel_is_from_here(sighting->meta) && still_lives(sighting->pid, maps);
	read_file(open_dump(symbols, sighting, maps), &jit->dump);
	read_file(open_map(symbols, sighting, is_alive), &jit->map);
	while (is_alive && jit->map.size && jit->map.data[jit->map.size - 1] != '\n')
		jit->map.size--; // The line is still being written.
	if (!jit->map.size || !has_successor(sighting))
		return;
	jit->map.size = 0;
	reel_buffer_text(&jit->map, REEL_JIT_NO_MAP);
}

bool reel_jit_has_map(const struct reel_symbols *symbols, const struct reel_sighting *sighting)
{
	struct reel_file_identity process = reel_jit_identity(sighting->pid, &sighting->mapping->image->identity);
	struct reel_cache_key key = { reel_cache_made_up_id(sighting->meta, REEL_JIT_NAME, &process), REEL_JIT_NAME,
				      REEL_LEAF_JIT_MAP };
	REEL_AUTO_CLOSE int bundled = reel_bundle_open(sighting->meta, &key);
	REEL_AUTO_CLOSE int original = open_map(symbols, sighting, still_lives(sighting->pid, latest_maps(sighting)));
	return bundled >= 0 || original >= 0;
}

/** Looks for the library or program of a runtime that we have advice for. */
static enum reel_runtime find_runtime(const struct reel_maps *maps)
{
	static const struct {
		const char *pattern;
		enum reel_runtime runtime;
	} files[] = { { "libjvm.so*", REEL_RUNTIME_JVM },   { "libcoreclr.so*", REEL_RUNTIME_DOTNET },
		      { "libnode.so*", REEL_RUNTIME_NODE }, { "node", REEL_RUNTIME_NODE },
		      { "node[0-9 ]*", REEL_RUNTIME_NODE }, { "nodejs*", REEL_RUNTIME_NODE } };
	for (const struct reel_mapping *mapping = reel_maps_next(maps, 0); mapping;
	     mapping = reel_maps_next(maps, mapping->end)) {
		for (size_t i = 0; i < REEL_COUNT(files); i++) {
			if (!fnmatch(files[i].pattern, reel_path_base_name(mapping->image->path), 0))
				return files[i].runtime;
		}
	}
	return REEL_RUNTIME_OTHER;
}

/** Runtimes stamp their dumps with the monotonic clock. */
static bool has_monotonic_times(const struct reel_meta *meta)
{
	const struct reel_attr *attr = &meta->events.items[0]->attr;
	return reel_attr_has(attr, REEL_ATTR_USE_CLOCKID) && attr->clockid == CLOCK_MONOTONIC;
}

bool reel_jit_load(struct reel_symbols *symbols, struct reel_object *object, const struct reel_sighting *sighting)
{
	char name[NAME_SIZE], path[NAME_SIZE];
	snprintf(name, sizeof name, "[JIT] tid %d", (int)sighting->pid);
	snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)sighting->pid);
	object->kind = REEL_OBJECT_JIT;
	object->wanted.identity = reel_jit_identity(sighting->pid, &sighting->mapping->image->identity);
	free((char *)object->wanted.path);
	object->wanted.path = strdup(REEL_JIT_NAME);
	struct reel_jit *jit = object->jit = calloc(1, sizeof *jit);
	if (!jit || !object->wanted.path || !reel_object_name(symbols, object, name, path))
		return false;

	read_stored(symbols, object, REEL_LEAF_JIT_DUMP, &jit->dump);
	read_stored(symbols, object, REEL_LEAF_JIT_MAP, &jit->map);
	if (jit->map.size)
		read_stored(symbols, object, REEL_LEAF_JIT_TIMES, &jit->growth);
	if (!jit->dump.size && !jit->map.size)
		read_originals(symbols, sighting, jit);
	struct reel_task task;
	reel_tasks_find(sighting->tasks, sighting->pid, sighting->pid, sighting->key, &task);
	jit->runtime = find_runtime(task.maps);
	if (jit->dump.failed || jit->map.failed || jit->growth.failed ||
	    !reel_jit_parse(jit, has_monotonic_times(sighting->meta)))
		return false;
	object->problem = REEL_PROBLEM_NONE;
	if (!jit->dumped.count && !jit->mapped.count)
		object->problem = jit->dump.size || jit->malformed_lines ? REEL_PROBLEM_MALFORMED :
				  jit->map.size				 ? REEL_PROBLEM_OTHER_BUILD :
									   REEL_PROBLEM_MISSING;
	return true;
}
