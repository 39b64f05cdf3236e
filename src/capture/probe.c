#include "capture/probe.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "elf/elf_dwarf.h"
#include "elf/instruction.h"
#include "os/io.h"
#include "symbols/files/finder.h"

#define MAX_BTF REEL_MIB(256)

/* Programs */

static struct reel_error *add_debug_file(struct reel_code *code, const struct reel_found_file *file,
					 reel_elf_test_fn *test)
{
	char root[32];
	snprintf(root, sizeof root, "/proc/%u/root", file->pid);
	REEL_AUTO(reel_meta) meta = reel_meta_new(false);
	REEL_AUTO_FREE char *cache = reel_cache_directory(NULL);
	REEL_AUTO_FREE char *real = file->pid ? NULL : realpath(file->path, NULL);
	REEL_TRY_ALLOC(meta);
	const struct reel_finder finder = { .symfs = file->pid ? root : NULL, .cache = cache };
	const struct reel_wanted wanted = { .meta = meta, .path = real ? real : file->path };
	return reel_code_add_debug_file(code, reel_find_debug(&finder, &wanted, code->file, test));
}

static const struct reel_elf *file_with_dwarf(const struct reel_code *code)
{
	for (size_t i = 0; i < code->debug_files.count; i++)
		if (reel_elf_has_dwarf(code->debug_files.items[i]))
			return code->debug_files.items[i];
	return reel_elf_has_dwarf(code->file) ? code->file : NULL;
}

struct reel_error *reel_probed_program_open(struct reel_probed_program *program, const struct reel_found_file *file)
{
	struct reel_code *code = &program->code;
	REEL_TRY(reel_code_open(code, file->fd));
	if (!reel_elf_has_symtab(code->file))
		REEL_TRY(add_debug_file(code, file, reel_elf_has_symtab));
	if (!reel_elf_has_symtab(code->file) && !code->debug_files.count)
		REEL_TRY(reel_code_add_debug_file(code, reel_elf_mini_debug_info(code->file)));
	return reel_code_index(code);
}

struct reel_error *reel_probed_program_add_dwarf(struct reel_probed_program *program,
						 const struct reel_found_file *file)
{
	if (!file_with_dwarf(&program->code))
		REEL_TRY(add_debug_file(&program->code, file, reel_elf_has_dwarf));
	if (file_with_dwarf(&program->code))
		program->dwarf = reel_elf_begin_dwarf(file_with_dwarf(&program->code));
	return NULL;
}

void reel_probed_program_release(struct reel_probed_program *program)
{
	dwarf_end(REEL_TAKE(program->dwarf));
	reel_code_release(&program->code);
}

void reel_kernel_btf(struct reel_buffer *btf)
{
	reel_error_free(reel_io_slurp(AT_FDCWD, "/sys/kernel/btf/vmlinux", MAX_BTF, btf));
}

/* Sites */

/** Debug information is slow to read, so it is only asked for a name, or for the type of a result. */
static bool needs_parameters(const struct reel_probe *probe)
{
	for (size_t i = 0; i < probe->fields.count && probe->kind != REEL_USDT; i++) {
		const struct reel_probe_field *field = &probe->fields.items[i];
		bool is_typed_result = !strcmp(field->source, REEL_RESULT_NAME) && field->type.size;
		if ((!reel_probe_source_position(field->source) && !is_typed_result) ||
		    (*field->length && !reel_probe_source_position(field->length)))
			return true;
	}
	return false;
}

/** `definition` has the place already. */
static struct reel_error *add_site(struct reel_probe *probe, struct reel_probe_file *file,
				   const struct reel_operand_scope *scope, struct reel_buffer *definition)
{
	struct reel_probe_site site = { .layout = probe->model, .event.in_kernel = reel_probe_in_kernel(probe) };
	site.layout.other_callers = &file->places.other_callers;
	REEL_TRY(reel_probe_fields_settle(scope, &probe->fields));
	REEL_TRY(reel_probe_layout_make(scope, &site.layout, definition));
	REEL_TRY_ALLOC(reel_vec_reserve(&file->sites, file->sites.count + 1));
	REEL_TRY_ALLOC(site.definition = strdup(reel_buffer_string(definition)));
	file->sites.items[file->sites.count++] = site;
	return NULL;
}

static struct reel_error *find_places(const struct reel_probe *probe, const struct reel_code *code,
				      struct reel_probe_places *places)
{
	switch (probe->kind) {
	case REEL_URETPROBE:
		return reel_probe_find_returns(code, probe->function, places);
	case REEL_USDT:
		return reel_probe_find_marker(code, probe->function, places);
	case REEL_UNWIND:
		return reel_probe_find_unwinding(code, places);
	default:
		return reel_probe_find_entries(code, probe->function, probe->offset, places);
	}
}

static struct reel_error *find_sites(struct reel_probe *probe, struct reel_probe_file *file)
{
	REEL_LOCAL(reel_probed_program) program = { 0 };
	REEL_TRY(reel_probed_program_open(&program, &file->found));
	if (needs_parameters(probe))
		REEL_TRY(reel_probed_program_add_dwarf(&program, &file->found));
	REEL_TRY(find_places(probe, &program.code, &file->places));
	bool has_frame = reel_can_decode(program.code.file->header.e_machine);
	if (!probe->model.fields) {
		probe->model.fields = &probe->fields;
		probe->model.has_frame = has_frame;
	}
	if (has_frame != probe->model.has_frame)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "it is for another kind of processor");
	REEL_EACH(place, &file->places.list) {
		REEL_LOCAL(reel_parameters) parameters = { 0 };
		REEL_LOCAL(reel_buffer) definition = { 0 };
		// The result has the type that the probed function declares, whichever function returns it.
		uint64_t function = place->flags & REEL_PLACE_SHARED ? file->places.first_function : place->function;
		REEL_TRY(reel_parameters_from_dwarf(&program.code, program.dwarf, function, &parameters));
		// By descriptor: were the file replaced meanwhile, the same offsets would break instructions of the new
		// one.
		reel_buffer_printf(&definition, "/proc/self/fd/%d:%#" PRIx64, file->found.fd, place->offset);
		if (place->semaphore)
			reel_buffer_printf(&definition, "(%#" PRIx64 ")", place->semaphore);
		REEL_TRY(add_site(probe, file,
				  &(struct reel_operand_scope){ probe->kind, &program.code, place, &parameters },
				  &definition));
	}
	return NULL;
}

static struct reel_error *find_kernel_site(struct reel_probe *probe, struct reel_probe_file *file)
{
	REEL_LOCAL(reel_parameters) parameters = { 0 };
	REEL_LOCAL(reel_buffer) btf = { 0 };
	REEL_LOCAL(reel_buffer) definition = { 0 };
	const struct reel_probe_place place = { .flags = probe->offset ? REEL_PLACE_INSIDE : 0 };
	if (needs_parameters(probe))
		reel_kernel_btf(&btf);
	REEL_TRY(reel_parameters_from_btf(reel_buffer_bytes(&btf), probe->function, &parameters));
	probe->model.fields = &probe->fields;
	reel_buffer_printf(&definition, "%s+%" PRIu64, probe->function, probe->offset);
	return add_site(probe, file, &(struct reel_operand_scope){ probe->kind, NULL, &place, &parameters },
			&definition);
}

static void drop_sites(struct reel_probe_file *file)
{
	REEL_EACH(site, &file->sites)
		free(site->definition);
	reel_vec_release(&file->sites);
}

/* Files */

/** Nobody gets a signal when a writer comes: we look once a second. SIGURG, ignored by default, covers the gap. */
static bool take_lease(int fd)
{
	if (fcntl(fd, F_SETSIG, SIGURG) || fcntl(fd, F_SETLEASE, F_RDLCK))
		return false;
	fcntl(fd, F_SETOWN, 0);
	return true;
}

struct reel_error *reel_probe_add_file(struct reel_probe *probe, struct reel_found_file *found, bool is_patient,
				       struct reel_probe_file **added)
{
	*added = NULL;
	bool is_leased = found->fd >= 0 && take_lease(found->fd);
	if (!is_leased && errno == EAGAIN && is_patient)
		return NULL;
	REEL_TRY_ALLOC(reel_vec_reserve(&probe->files, probe->files.count + 1));
	struct reel_probe_file *file = calloc(1, sizeof *file);
	REEL_TRY_ALLOC(file);
	*added = probe->files.items[probe->files.count++] = file;
	file->found = *found;
	file->is_leased = is_leased;
	*found = (struct reel_found_file){ .fd = -1 };
	if (is_leased) // It may have changed since it was found, but cannot from now on.
		fstat(file->found.fd, &file->found.status);
	struct reel_error *error =
		reel_probe_in_kernel(probe) ? find_kernel_site(probe, file) : find_sites(probe, file);
	if (error)
		drop_sites(file);
	if (is_leased && !file->sites.count)
		file->is_leased = fcntl(file->found.fd, F_SETLEASE, F_UNLCK);
	return error;
}

struct reel_error *reel_probe_file_define(const struct reel_probe *probe, struct reel_probe_file *file,
					  struct reel_probe_events *events)
{
	REEL_EACH(site, &file->sites) {
		REEL_TRY(
			reel_probe_event_define(events, probe->kind == REEL_KRETPROBE, site->definition, &site->event));
		site->layout.first_value = site->event.first_value;
	}
	return NULL;
}

bool reel_probe_file_is_stale(const struct reel_probe_file *file)
{
	if (file->is_leased)
		return fcntl(file->found.fd, F_GETLEASE) != F_RDLCK;
	struct reel_found_file now = file->found;
	return !fstat(now.fd, &now.status) && !reel_found_file_equals(&now, &file->found);
}

void reel_probe_file_retire(struct reel_probe_file *file, const struct reel_probe_events *events)
{
	REEL_EACH(site, &file->sites)
		reel_probe_event_remove(events, &site->event);
	if (file->is_leased)
		fcntl(file->found.fd, F_SETLEASE, F_UNLCK); // A child may share the descriptor until it executes.
	reel_found_file_release(&file->found);
	file->is_leased = false;
	file->is_retired = true;
}

struct reel_error *reel_probe_find_files(const struct reel_probe *probe, const struct reel_probe_targets *targets,
					 struct reel_found_files *found)
{
	const struct reel_file_search search = { probe->typed_path, probe->path, targets->is_machine_wide };
	REEL_EACH(pid, &targets->pids.list)
		REEL_TRY(reel_probe_files_mapped(&search, *pid, found));
	// A bare name that a target maps means that file, and not one of the same name on our PATH.
	if (found->list.count && !targets->is_machine_wide && !strchr(probe->typed_path, '/'))
		return NULL;
	if (targets->is_machine_wide)
		return reel_probe_files_at_path(probe->path, 0, found);
	REEL_EACH(pid, &targets->pids.list)
		REEL_TRY(reel_probe_files_at_path(probe->path, *pid, found));
	return found->list.count ? NULL : reel_probe_files_at_path(probe->path, 0, found);
}

static void note_limits(const struct reel_probe_file *file, const char *name, const struct reel_observer *observer)
{
	unsigned flags = 0;
	REEL_EACH(site, &file->sites)
		flags |= site->layout.flags;
	if (file->places.semaphore_is_shadowed)
		reel_note(
			observer,
			"%s is switched on only in processes that run already, as the kernel mistakes the place of its "
			"semaphore in new ones; use -p, or link the program with -z separate-loadable-segments",
			name);
	if (flags & REEL_PLACE_TAIL_CALL && file->sites.items[0].layout.is_return)
		reel_note(observer,
			  "%s can end by jumping to code that cannot be followed; such a call is seen only up to the "
			  "jump, and has tail_call=1",
			  name);
}

struct reel_error *reel_probe_resolve(struct reel_probe *probe, const struct reel_probe_targets *targets,
				      const char *name, const struct reel_observer *observer)
{
	struct reel_probe_file *file;
	probe->model.is_return = probe->kind == REEL_URETPROBE || probe->kind == REEL_KRETPROBE;
	if (reel_probe_in_kernel(probe))
		return reel_probe_add_file(probe, &(struct reel_found_file){ .fd = -1 }, false, &file);
	REEL_LOCAL(reel_found_files) found = { 0 };
	probe->path = reel_probe_path_resolve(probe->typed_path);
	REEL_TRY(reel_probe_find_files(probe, targets, &found));
	if (!found.list.count)
		return reel_error_system(errno, "cannot open %s", probe->typed_path);
	if (found.list.count > REEL_PROBE_MAX_FILES)
		return reel_error_new(REEL_ERR_LIMIT,
				      "processes map more than %d files of that name; choose some with -p or -G",
				      REEL_PROBE_MAX_FILES);
	bool is_mapped = found.list.items[0].is_mapped, is_served = false;
	if (is_mapped && !strchr(probe->typed_path, '/') && !(targets->is_machine_wide && probe->path)) {
		free(probe->path);
		REEL_TRY_ALLOC(probe->path = strdup(found.list.items[0].path));
	}
	REEL_AUTO(reel_error) failure = NULL;
	REEL_EACH(each, &found.list) {
		// A file that no target runs cannot make up for the one that they do.
		if (is_mapped && !is_served && !each->is_mapped && !targets->is_machine_wide)
			break;
		REEL_AUTO(reel_error) error = reel_probe_add_file(probe, each, false, &file);
		if (!error && !is_served && file)
			note_limits(file, name, observer);
		is_served |= !error;
		if (error && !failure)
			failure = REEL_TAKE(error);
	}
	if (!is_served)
		return REEL_TAKE(failure);
	if (failure)
		reel_note(observer, "%s is left out of a file of that name: %s", name, failure->message);
	return NULL;
}

void reel_probe_free(struct reel_probe *probe)
{
	if (!probe)
		return;
	for (size_t i = 0; i < probe->files.count; i++) {
		struct reel_probe_file *file = probe->files.items[i];
		drop_sites(file);
		reel_probe_places_release(&file->places);
		reel_found_file_release(&file->found);
		free(file);
	}
	reel_vec_release(&probe->files);
	free(probe->typed_path);
	free(probe->path);
	free(probe->function);
	free(probe);
}
