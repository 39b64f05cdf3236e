#include "capture/probes.h"

#include <errno.h>
#include <fnmatch.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/pmu.h"
#include "elf/kallsyms.h"
#include "elf/probe_sites.h"
#include "os/io.h"

struct probe_kind {
	const char *prefix, *rest, *pmu;
	bool in_program, on_return, is_marker;
};

static const struct probe_kind kinds[] = {
	{ "uprobe:", "PATH:SYMBOL", "uprobe", .in_program = true },
	{ "uretprobe:", "PATH:SYMBOL", "uprobe", .in_program = true, .on_return = true },
	{ "usdt:", "PATH:PROVIDER:NAME", "uprobe", .in_program = true, .is_marker = true },
	{ "kprobe:", "FUNCTION", "kprobe", .on_return = false },
	{ "kretprobe:", "FUNCTION", "kprobe", .on_return = true },
};

static const struct probe_kind *find_kind(const char *text)
{
	for (size_t i = 0; i < REEL_COUNT(kinds); i++)
		if (!strncmp(text, kinds[i].prefix, strlen(kinds[i].prefix)))
			return &kinds[i];
	return NULL;
}

size_t reel_probe_place_length(const char *text)
{
	const struct probe_kind *kind = find_kind(text);
	if (!kind)
		return 0;
	size_t length = strlen(kind->prefix);
	return kind->in_program ? length + strcspn(text + length, ":") : length;
}

static struct reel_error *malformed(const struct probe_kind *kind)
{
	return reel_error_new(REEL_ERR_USAGE, "write it as %s%s", kind->prefix, kind->rest);
}

static int add_library_folder(struct dl_phdr_info *library, size_t size, void *folders)
{
	(void)size;
	const char *slash = strrchr(library->dlpi_name, '/');
	if (slash)
		reel_buffer_printf(folders, ":%.*s", (int)(slash - library->dlpi_name), library->dlpi_name);
	return 0;
}

/** A name without a slash is looked for as a program on PATH, here, and among the system's libraries. */
static int open_program(const char *name, struct reel_buffer *path)
{
	reel_buffer_text(path, name);
	if (strchr(name, '/'))
		return reel_io_open_regular(AT_FDCWD, name);
	REEL_LOCAL(reel_buffer) folders = { 0 };
	const char *programs = getenv("PATH");
	reel_buffer_printf(&folders, "%s:.", programs ? programs : "/usr/bin:/bin");
	dl_iterate_phdr(add_library_folder, &folders);
	reel_buffer_text(&folders, ":/usr/local/lib:/usr/lib:");
	for (const char *folder = reel_buffer_string(&folders); *folder; folder += strcspn(folder, ":") + 1) {
		path->size = 0;
		reel_buffer_printf(path, "%.*s/%s", (int)strcspn(folder, ":"), folder, name);
		int fd = reel_io_open_regular(AT_FDCWD, reel_buffer_string(path));
		if (fd >= 0)
			return fd;
	}
	errno = ENOENT;
	return -1;
}

/** Cuts "+OFFSET" from a function's name. The plus of a C++ operator is not followed by a digit. */
static struct reel_error *take_offset(const struct probe_kind *kind, char *function, uint64_t *offset)
{
	char *plus = strrchr(function, '+');
	*offset = 0;
	if (!plus || plus[1] < '0' || plus[1] > '9')
		return NULL;
	*plus = 0;
	REEL_TRY(reel_parse_number(plus + 1, UINT32_MAX, offset));
	return *offset && kind->on_return ? reel_error_new(REEL_ERR_USAGE, "a return probe takes no offset") : NULL;
}

static struct reel_error *set_bits(const struct reel_machine *machine, const struct probe_kind *kind, const char *term,
				   uint64_t value, struct reel_attr *attr)
{
	bool known = true;
	if (value)
		REEL_TRY(reel_pmu_set_term(machine, kind->pmu, term, value, attr, &known));
	return known ? NULL :
		       reel_error_new(REEL_ERR_UNSUPPORTED, "this kernel's %ss lack '%s'; Linux 4.20 has it", kind->pmu,
				      term);
}

static struct reel_error *find_places(const struct probe_kind *kind, int fd, char *what,
				      struct reel_probe_places *places)
{
	if (kind->is_marker)
		return strchr(what, ':') ? reel_probe_find_marker(fd, what, places) : malformed(kind);
	uint64_t offset;
	REEL_TRY(take_offset(kind, what, &offset));
	return reel_probe_find_function(fd, what, offset, kind->on_return, places);
}

static struct reel_error *parse_in_program(const struct reel_machine *machine, const struct probe_kind *kind,
					   char *what, struct reel_spec *spec)
{
	const char *name = strsep(&what, ":");
	if (!*name || !what || !*what)
		return malformed(kind);
	REEL_LOCAL(reel_buffer) path = { 0 };
	spec->probe_file = open_program(name, &path);
	if (spec->probe_file < 0)
		return reel_error_system(errno, "cannot open %s", name);
	REEL_LOCAL(reel_probe_places) places = { 0 };
	REEL_TRY(find_places(kind, spec->probe_file, what, &places));
	if (places.semaphore_is_shadowed)
		spec->caveat =
			"is switched on only in processes that run already, as the kernel mistakes the place of its semaphore "
			"in new ones; use -p, or link the program with -z separate-loadable-segments";
	REEL_EACH(place, &places.list) {
		struct reel_attr attr = spec->attr;
		REEL_TRY(set_bits(machine, kind, "ref_ctr_offset", place->semaphore, &attr));
		REEL_TRY_ALLOC(reel_vec_push(&spec->sites, (struct reel_probe_site){ attr.config, place->offset }));
	}
	// By descriptor: were the file replaced meanwhile, the same offsets would break instructions of the new one.
	char link[32];
	snprintf(link, sizeof link, "/proc/self/fd/%d", spec->probe_file);
	REEL_TRY_ALLOC(spec->probe_target = strdup(access(link, F_OK) ? reel_buffer_string(&path) : link));
	return NULL;
}

static struct reel_error *parse_in_kernel(const struct probe_kind *kind, char *function, struct reel_spec *spec)
{
	uint64_t offset;
	REEL_TRY(take_offset(kind, function, &offset));
	if (!*function)
		return malformed(kind);
	REEL_TRY_ALLOC(spec->probe_target = strdup(function));
	REEL_TRY_ALLOC(reel_vec_push(&spec->sites, (struct reel_probe_site){ spec->attr.config, offset }));
	return NULL;
}

struct reel_error *reel_probe_parse(const struct reel_machine *machine, char *text, struct reel_spec *spec)
{
	const struct probe_kind *kind = find_kind(text);
	struct reel_error *error = reel_pmu_select(machine, kind->pmu, spec);
	if (error)
		return reel_error_remedy(error, "it takes Linux 4.17 or later, built with CONFIG_%cPROBE_EVENTS",
					 kind->in_program ? 'U' : 'K');
	REEL_TRY(set_bits(machine, kind, "retprobe", kind->on_return, &spec->attr));
	// When a task forks, the kernel reads an inherited probe's name again from that task's memory, and fails the
	// fork.
	spec->scope = REEL_SCOPE_FILTERED;
	text += strlen(kind->prefix);
	return kind->in_program ? parse_in_program(machine, kind, text, spec) : parse_in_kernel(kind, text, spec);
}

static struct reel_error *list_in_kernel(struct reel_names *names)
{
	REEL_LOCAL(reel_kallsyms_reader) kallsyms = { 0 };
	REEL_TRY(reel_kallsyms_reader_open(&kallsyms));
	for (struct reel_kallsyms_line line; reel_kallsyms_reader_next(&kallsyms, &line);) {
		// The padding before a function has a name too.
		if (strchr("tTW", line.type) && strncmp(line.name, "__pfx_", strlen("__pfx_")) != 0 &&
		    !strstr(line.name, ".cold"))
			REEL_TRY_ALLOC(reel_names_add(names, "%s", line.name));
	}
	reel_names_sort(names);
	return NULL;
}

static struct reel_error *list_in_program(const struct probe_kind *kind, const char *name, struct reel_names *names)
{
	REEL_LOCAL(reel_buffer) path = { 0 };
	REEL_AUTO_CLOSE int fd = open_program(name, &path);
	if (fd < 0)
		return *name ? reel_error_system(errno, "cannot open %s", name) : malformed(kind);
	return kind->is_marker ? reel_probe_list_markers(fd, names) : reel_probe_list_functions(fd, names);
}

struct reel_error *reel_probes_match(const char *pattern, struct reel_names *list)
{
	const struct probe_kind *kind = find_kind(pattern);
	size_t length = reel_probe_place_length(pattern);
	REEL_AUTO_FREE char *place = strndup(pattern, length);
	REEL_TRY_ALLOC(place);
	REEL_LOCAL(reel_names) names = { 0 };
	REEL_TRY(kind->in_program ? list_in_program(kind, place + strlen(kind->prefix), &names) :
				    list_in_kernel(&names));
	pattern += length + (pattern[length] == ':');
	REEL_EACH(name, &names.names)
		if (!*pattern || !fnmatch(pattern, *name, 0))
			REEL_TRY_ALLOC(reel_names_add(list, "%s%s%s", place, kind->in_program ? ":" : "", *name));
	return NULL;
}
