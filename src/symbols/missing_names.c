/* Tells the user which names are missing, why, and how to supply them. */
#include "symbols/object.h"
#include "symbols/symbols.h"

#define MAX_LISTED 8

struct complaints {
	struct reel_intern lines;    // Distinct, as many objects can share a cause.
	struct reel_intern stripped; // Names.
	bool lacks_names, needs_files, needs_kallsyms, needs_jit_times;
	bool needs_jit_map[REEL_RUNTIME_COUNT];
};

static void complaints_release(struct complaints *complaints)
{
	reel_intern_release(&complaints->lines);
	reel_intern_release(&complaints->stripped);
}

static const char *file_reason(enum reel_problem problem)
{
	switch (problem) {
	case REEL_PROBLEM_MALFORMED:
		return "it is not a valid ELF file";
	case REEL_PROBLEM_OTHER_MACHINE:
		return "the recording is from another machine, and does not identify the file";
	case REEL_PROBLEM_OTHER_BUILD:
		return "the file here is not the one that was recorded";
	default:
		return "the file is missing";
	}
}

static void describe_file(const struct reel_object *object, struct complaints *complaints, struct reel_buffer *line)
{
	const struct reel_build_id *id = &object->wanted.identity.build_id;
	const char *path = object->wanted.path;
	if (object->problem) {
		reel_buffer_printf(line, "no symbols for %s%s%s%s: %s%s", path, id->size ? " (build id " : "",
				   id->size ? reel_build_id_hex(id).text : "", id->size ? ")" : "",
				   file_reason(object->problem), object->cut_stacks ? ", so stacks end there" : "");
		complaints->needs_files = true;
	} else if (object->cut_stacks) {
		reel_buffer_printf(
			line, "stacks end in %s: unwinding needs the file itself, and only its debug file was found",
			path);
		complaints->needs_files = true;
	} else if (object->binary && object->binary->is_stripped && strcmp(path, REEL_VDSO_NAME) != 0) {
		const char *name = object->unknown->dso->name;
		reel_intern_add(&complaints->stripped, name, strlen(name));
	}
}

static void describe_kernel(const struct reel_object *object, struct complaints *complaints, struct reel_buffer *line)
{
	if (!object->problem)
		return;
	reel_buffer_printf(line, "no symbols for %s: %s", object->unknown->dso->name,
			   object->problem == REEL_PROBLEM_HIDDEN ?
				   "the kernel's addresses are hidden (see the sysctl kernel.kptr_restrict)" :
				   "no symbol list of the recorded kernel was found");
	complaints->needs_kallsyms = true;
}

static void describe_jit(const struct reel_object *object, struct complaints *complaints, struct reel_buffer *line)
{
	if (object->problem) {
		reel_buffer_printf(
			line, "no symbols for generated code: %s is %s", object->unknown->dso->path,
			object->problem == REEL_PROBLEM_MALFORMED   ? "malformed" :
			object->problem == REEL_PROBLEM_OTHER_BUILD ? "empty, or from another program of that pid" :
								      "missing");
		complaints->needs_jit_map[object->jit->runtime] = true;
	} else if (object->jit->malformed_lines) {
		reel_buffer_printf(line, "%zu lines of %s are not of the form START SIZE NAME, and name nothing",
				   object->jit->malformed_lines, object->unknown->dso->path);
	} else if (object->had_ambiguous) {
		reel_buffer_printf(line, "some code of %s has no name: several functions had its address in turn",
				   object->unknown->dso->name);
		complaints->needs_jit_times = true;
	}
}

static int compare_lines(const void *left, const void *right)
{
	return strcmp(((const struct reel_interned *)left)->data, ((const struct reel_interned *)right)->data);
}

/** Nearly every recording has some, so they share one line. */
static void list_stripped(const struct reel_observer *observer, struct reel_intern *names)
{
	REEL_LOCAL(reel_buffer) list = { 0 };
	reel_vec_sort(&names->strings, compare_lines);
	for (size_t i = 0; i < REEL_MIN(names->strings.count, MAX_LISTED); i++)
		reel_buffer_printf(&list, "%s%s", i ? ", " : "", names->strings.items[i].data);
	if (names->strings.count > MAX_LISTED)
		reel_buffer_printf(&list, " and %zu more", names->strings.count - MAX_LISTED);
	if (list.size)
		reel_note(observer,
			  "stripped, so that some functions have no name: %s (install the debug files, or use "
			  "--symfs or --debuginfod)",
			  reel_buffer_string(&list));
}

static void give_remedies(const struct reel_observer *observer, const struct complaints *complaints)
{
	if (complaints->needs_files)
		reel_note(observer,
			  "to supply files, install their debug packages or use --symfs DIR, --buildid-dir DIR or "
			  "--debuginfod; `perfreel archive` on the recording machine bundles them");
	if (complaints->needs_kallsyms)
		reel_note(observer,
			  "to supply kernel symbols, copy /proc/kallsyms as root on the recording machine, and "
			  "use --kallsyms FILE");
	static const char *const jit_advice[REEL_RUNTIME_COUNT] = {
		[REEL_RUNTIME_OTHER] =
			"to name generated code, have the runtime write a jitdump or a perf map; --symfs DIR "
			"finds DIR/tmp/perf-PID.map",
		[REEL_RUNTIME_JVM] =
			"to name Java methods, run `jcmd PID Compiler.perfmap` while the JVM lives (JDK 17 and "
			"later); start it with -XX:+PreserveFramePointer for whole stacks",
		[REEL_RUNTIME_NODE] = "to name JavaScript functions, start Node.js with --perf-basic-prof "
				      "--interpreted-frames-native-stack",
		[REEL_RUNTIME_DOTNET] = "to name .NET methods, start the program with DOTNET_PerfMapEnabled=1",
	};
	for (size_t i = 0; i < REEL_RUNTIME_COUNT; i++) {
		if (complaints->needs_jit_map[i])
			reel_note(observer, "%s", jit_advice[i]);
	}
	if (complaints->needs_jit_times)
		reel_note(observer, "a jitdump tells them apart (Node.js: --perf-prof), if the recording uses the "
				    "monotonic clock");
	if (complaints->lacks_names)
		reel_note(observer, "`perfreel report --sort dso,sym,addr` gives the addresses that have no name");
}

void reel_symbols_tell_missing_names(const struct reel_symbols *symbols)
{
	REEL_LOCAL(complaints) complaints = { 0 };
	REEL_LOCAL(reel_buffer) line = { 0 };
	REEL_EACH(slot, &symbols->objects.values) {
		const struct reel_object *object = *slot;
		if (!object || !object->unknown || !(object->had_unknown || object->cut_stacks))
			continue;
		line.size = 0;
		if (object->kind == REEL_OBJECT_JIT)
			describe_jit(object, &complaints, &line);
		else
			(reel_object_is_kernel(object) ? describe_kernel : describe_file)(object, &complaints, &line);
		complaints.lacks_names |= line.size && object->had_unknown;
		if (line.size)
			reel_intern_add(&complaints.lines, line.data, line.size);
	}
	// This spoils the set for lookups, which are over.
	reel_vec_sort(&complaints.lines.strings, compare_lines);
	size_t count = complaints.lines.strings.count;
	for (size_t i = 0; i < REEL_MIN(count, MAX_LISTED); i++)
		reel_note(symbols->observer, "%s", complaints.lines.strings.items[i].data);
	if (count > MAX_LISTED)
		reel_note(symbols->observer, "names are also missing for %zu more files", count - MAX_LISTED);
	list_stripped(symbols->observer, &complaints.stripped);
	give_remedies(symbols->observer, &complaints);
}
