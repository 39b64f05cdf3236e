#include "symbols/sources.h"

#include <dwarf.h>

#include "base/table.h"
#include "elf/elf_dwarf.h"
#include "symbols/line_rows.h"

#define MAX_NESTING 256
#define NO_CALL UINT32_MAX

/** One place where a function was inlined. */
struct call {
	Dwarf_Die die;
	uint32_t caller; // The call that this one is inside, or NO_CALL.
	bool is_read;	 // Then `level` has its name, and the file and line of the call.
	struct reel_source_level level;
};

struct call_range {
	uint64_t start, end;
	uint32_t call;
};

/** A unit, with the functions in it; or a function, with the calls in it. */
struct scope {
	Dwarf_Die die;
	enum { SCOPE_UNREAD, SCOPE_SKIMMED, SCOPE_READ } state;
	struct scopes *functions; // Owned.
	REEL_VEC(struct call) calls;
	REEL_VEC(struct call_range) ranges; // Those of a call come before those of the calls inside it.
	enum { LINES_UNSEEN, LINES_IN_LIBDW, LINES_IN_ROWS } lines; // Of a unit.
	struct reel_line_rows rows;
};

struct scopes {
	uint64_t first_code; // As in struct reel_sources.
	REEL_VEC(struct scope) all;
	struct reel_symtab table;    // Their address ranges, as nameless symbols.
	REEL_VEC(uint32_t) by_order; // For each of those, its scope.
};

struct reel_sources {
	const struct reel_elf *file; // Borrowed; it has the DWARF.
	uint64_t first_code; // Linkers leave the code that they discarded in the DWARF, starting below this address.
	Dwarf *dwarf, *supplement;	  // Owned; or NULL.
	struct reel_elf *supplement_file; // Owned; or NULL.
	struct scopes *units;		  // Owned; or NULL.
	struct reel_table paths;	  // From libdw's file name to the whole path.
	struct reel_arena arena;
};

static void free_scopes(struct scopes *scopes)
{
	if (!scopes)
		return;
	REEL_EACH(scope, &scopes->all) {
		free_scopes(scope->functions);
		reel_vec_release(&scope->calls);
		reel_vec_release(&scope->ranges);
		reel_vec_release(&scope->rows);
	}
	reel_vec_release(&scopes->all);
	reel_vec_release(&scopes->by_order);
	reel_symtab_release(&scopes->table);
	free(scopes);
}

static bool add_scope(struct scopes *scopes, Dwarf_Die *die)
{
	size_t before = scopes->by_order.count;
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		if (start < scopes->first_code || end <= start)
			continue;
		if (!reel_symtab_add(&scopes->table, (struct reel_symbol){ start, end, .name = "" }) ||
		    !reel_vec_push(&scopes->by_order, (uint32_t)scopes->all.count))
			return false;
	}
	return scopes->by_order.count == before || reel_vec_push(&scopes->all, (struct scope){ .die = *die });
}

static struct scope *find_scope(const struct scopes *scopes, uint64_t address)
{
	uint32_t owner = scopes->table.owners.items[reel_symtab_find(&scopes->table.index, address)];
	if (owner == REEL_NO_SYMBOL)
		return NULL;
	return &scopes->all.items[scopes->by_order.items[scopes->table.symbols.items[owner].order]];
}

/* Opening */

/** Left to itself, libdw would open whatever path the section names, even a FIFO. False if the DWARF is unusable. */
static bool attach_supplement(struct reel_sources *sources, const struct reel_binary *binary,
			      const struct reel_elf *file)
{
	if (!reel_elf_section(file, REEL_SUPPLEMENT_LINK, NULL))
		return !reel_elf_section(file, ".zgnu_debugaltlink", NULL);
	sources->supplement_file = reel_find_supplement(binary->finder, &binary->wanted, file);
	sources->supplement = sources->supplement_file ? reel_elf_begin_dwarf(sources->supplement_file) : NULL;
	if (sources->supplement)
		dwarf_setalt(sources->dwarf, sources->supplement);
	return sources->supplement;
}

/** From the units themselves, as clang writes no .debug_aranges. */
static bool list_units(struct reel_sources *sources)
{
	if (!(sources->units = calloc(1, sizeof *sources->units)))
		return false;
	sources->units->first_code = sources->first_code;
	Dwarf_Die die;
	uint8_t type;
	for (Dwarf_CU *unit = NULL; !dwarf_get_units(sources->dwarf, unit, &unit, NULL, &type, &die, NULL);) {
		if ((type == DW_UT_compile || type == DW_UT_skeleton) && die.addr && !add_scope(sources->units, &die))
			return false;
	}
	return reel_symtab_finish(&sources->units->table);
}

static uint64_t lowest_code_address(const struct reel_elf *file)
{
	uint64_t lowest = UINT64_MAX;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->handle, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
			lowest = REEL_MIN(lowest, header.sh_addr);
	}
	return lowest;
}

struct reel_sources *reel_sources_new(struct reel_binary *binary, bool lines)
{
	struct reel_sources *sources = calloc(1, sizeof *sources);
	const struct reel_elf *file = sources ? reel_binary_dwarf(binary) : NULL;
	// A module's DWARF would have to be relocated first.
	if (!file || file->header.e_type == ET_REL)
		return sources;
	static const char *const unused[] = { ".debug_loc", ".debug_loclists", ".debug_macro", ".debug_aranges",
					      ".debug_pubnames" };
	for (size_t i = 0; i < REEL_COUNT(unused); i++)
		reel_elf_hide_section(file, unused[i]);
	if (!lines)
		reel_elf_hide_section(file, ".debug_line");
	sources->dwarf = reel_elf_begin_dwarf(file);
	sources->file = file;
	sources->first_code = lowest_code_address(file);
	if (!sources->dwarf || !attach_supplement(sources, binary, file) || list_units(sources))
		return sources;
	reel_sources_free(sources);
	return NULL;
}

void reel_sources_free(struct reel_sources *sources)
{
	if (!sources)
		return;
	free_scopes(sources->units);
	dwarf_end(sources->dwarf);
	dwarf_end(sources->supplement);
	reel_elf_free(sources->supplement_file);
	reel_table_release(&sources->paths);
	reel_arena_release(&sources->arena);
	free(sources);
}

const struct reel_elf *reel_sources_supplement(const struct reel_sources *sources)
{
	return sources->supplement_file;
}

/* Functions */

/**
 * Steps to the first child, or with `has_child` to the next. *passed only grows, so that malformed sibling links
 * cannot make a walk visit an entry twice.
 */
static bool next_child(Dwarf_Die *parent, Dwarf_Die *child, bool has_child, const void **passed)
{
	if ((has_child ? dwarf_siblingof(child, child) : dwarf_child(parent, child)) ||
	    (const void *)child->addr <= *passed)
		return false;
	*passed = child->addr;
	return true;
}

static bool list_functions(struct scopes *functions, Dwarf_Die *parent, bool is_thorough, unsigned depth,
			   const void **passed)
{
	Dwarf_Die die;
	for (bool started = false; depth < MAX_NESTING && next_child(parent, &die, started, passed); started = true) {
		int tag = dwarf_tag(&die);
		bool has_code = tag == DW_TAG_subprogram &&
				(dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges));
		if (has_code && !add_scope(functions, &die))
			return false;
		if ((is_thorough || tag == DW_TAG_namespace || tag == DW_TAG_module) &&
		    !list_functions(functions, &die, is_thorough, depth + 1, passed))
			return false;
	}
	return true;
}

/** Most of a C++ unit is types, and few functions are defined inside those. So skim first, and dig only on a miss. */
static bool find_function(const struct reel_sources *sources, struct scope *unit, uint64_t address,
			  struct scope **function)
{
	while (!(*function = unit->functions ? find_scope(unit->functions, address) : NULL) &&
	       unit->state != SCOPE_READ) {
		free_scopes(REEL_TAKE(unit->functions));
		unit->state++;
		struct scopes *functions = calloc(1, sizeof *functions);
		if (functions)
			functions->first_code = sources->first_code;
		const void *passed = unit->die.addr;
		if (!functions || !list_functions(functions, &unit->die, unit->state == SCOPE_READ, 0, &passed) ||
		    !reel_symtab_finish(&functions->table)) {
			free_scopes(functions);
			return false;
		}
		unit->functions = functions;
	}
	return true;
}

/* Inlined calls */

static bool add_call(struct scope *function, Dwarf_Die *die, uint32_t caller)
{
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		if (start < end &&
		    !reel_vec_push(&function->ranges, (struct call_range){ start, end, function->calls.count }))
			return false;
	}
	return reel_vec_push(&function->calls, (struct call){ .die = *die, .caller = caller });
}

static bool list_calls(struct scope *function, Dwarf_Die *parent, uint32_t caller, unsigned depth, const void **passed)
{
	Dwarf_Die die;
	for (bool started = false; depth < MAX_NESTING && next_child(parent, &die, started, passed); started = true) {
		int tag = dwarf_tag(&die);
		bool is_call = tag == DW_TAG_inlined_subroutine;
		if (is_call && !add_call(function, &die, caller))
			return false;
		if ((is_call || tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) &&
		    !list_calls(function, &die, is_call ? function->calls.count - 1 : caller, depth + 1, passed))
			return false;
	}
	return true;
}

static uint32_t innermost_call(const struct scope *function, uint64_t address)
{
	for (size_t i = function->ranges.count; i--;) {
		const struct call_range *range = &function->ranges.items[i];
		if (address - range->start < range->end - range->start)
			return range->call;
	}
	return NO_CALL;
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name, Dwarf_Word otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;
	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? otherwise : value;
}

/** A relative name counts from where the compiler ran. Without memory for the whole path, the name will do. */
static const char *whole_path(struct reel_sources *sources, struct scope *unit, const char *name)
{
	union reel_value *known = name && *name != '/' ? reel_table_put(&sources->paths, (uintptr_t)name) : NULL;
	if (known && !known->pointer) {
		const char *folder = string_of(&unit->die, DW_AT_comp_dir);
		REEL_LOCAL(reel_buffer) path = { 0 };
		if (folder && *folder == '/')
			reel_buffer_printf(&path, "%s/", folder);
		reel_buffer_text(&path, name);
		known->pointer =
			path.failed ? NULL : reel_arena_string(&sources->arena, reel_buffer_string(&path), path.size);
	}
	return known && known->pointer ? known->pointer : name;
}

static void read_call(struct reel_sources *sources, struct scope *unit, struct call *call, bool lines)
{
	static const unsigned names[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name };
	call->is_read = true;
	for (size_t i = 0; i < REEL_COUNT(names) && !call->level.name; i++)
		call->level.name = string_of(&call->die, names[i]);
	Dwarf_Files *files;
	if (!lines || dwarf_getsrcfiles(&unit->die, &files, NULL))
		return;
	const char *file = dwarf_filesrc(files, number_of(&call->die, DW_AT_call_file, SIZE_MAX), NULL, NULL);
	call->level.file = whole_path(sources, unit, file);
	call->level.line = file ? number_of(&call->die, DW_AT_call_line, 0) : 0;
}

/** libdw sorts the rows of discarded code in among the live ones. So a unit that has any is decoded without it. */
static bool prepare_lines(const struct reel_sources *sources, struct scope *unit)
{
	Dwarf_Lines *lines;
	size_t count;
	Dwarf_Addr lowest;
	unit->lines = LINES_IN_LIBDW;
	if (dwarf_getsrclines(&unit->die, &lines, &count) || !count ||
	    dwarf_lineaddr(dwarf_onesrcline(lines, 0), &lowest) || lowest >= sources->first_code)
		return true;
	unit->lines = LINES_IN_ROWS;
	Elf_Scn *section = reel_elf_section(sources->file, ".debug_line", NULL);
	const Elf_Data *data =
		elf_getdata(section ? section : reel_elf_section(sources->file, ".zdebug_line", NULL), NULL);
	if (!data)
		return true;
	struct reel_cursor program = reel_cursor_make(data->d_buf, data->d_size, sources->file->swap);
	reel_cursor_bytes(&program, number_of(&unit->die, DW_AT_stmt_list, UINT64_MAX));
	return reel_line_rows_decode(&unit->rows, program, sources->first_code);
}

static struct reel_source_level find_line(struct reel_sources *sources, struct scope *unit, uint64_t address)
{
	if (unit->lines == LINES_IN_ROWS) {
		const struct reel_line_row *row = reel_line_rows_find(&unit->rows, address);
		Dwarf_Files *files;
		const char *name = row && !dwarf_getsrcfiles(&unit->die, &files, NULL) ?
					   dwarf_filesrc(files, row->file, NULL, NULL) :
					   NULL;
		return (struct reel_source_level){ NULL, whole_path(sources, unit, name), name ? row->line : 0 };
	}
	Dwarf_Line *line = dwarf_getsrc_die(&unit->die, address);
	int number;
	if (!line || dwarf_lineno(line, &number))
		return (struct reel_source_level){ 0 };
	return (struct reel_source_level){ NULL, whole_path(sources, unit, dwarf_linesrc(line, NULL, NULL)), number };
}

bool reel_sources_find(struct reel_sources *sources, uint64_t address, bool inlines, bool lines,
		       struct reel_source_level *levels, size_t *count)
{
	struct scope *unit = sources->units ? find_scope(sources->units, address) : NULL, *function = NULL;
	*count = 0;
	if (!unit)
		return true;
	if (lines && unit->lines == LINES_UNSEEN && !prepare_lines(sources, unit))
		return false;
	levels[(*count)++] = lines ? find_line(sources, unit, address) : (struct reel_source_level){ 0 };
	if (inlines && !find_function(sources, unit, address, &function))
		return false;
	if (!function)
		return true;
	const void *passed = function->die.addr;
	if (function->state == SCOPE_UNREAD && !list_calls(function, &function->die, NO_CALL, 0, &passed)) {
		function->calls.count = function->ranges.count = 0;
		return false;
	}
	function->state = SCOPE_READ;
	for (uint32_t at = innermost_call(function, address); at != NO_CALL && *count < REEL_MAX_SOURCE_LEVELS;) {
		struct call *call = &function->calls.items[at];
		if (!call->is_read)
			read_call(sources, unit, call, lines);
		// The call's name belongs to the level that is there, and its line to the one around it.
		levels[*count - 1].name = call->level.name;
		levels[(*count)++] = (struct reel_source_level){ NULL, call->level.file, call->level.line };
		at = call->caller;
	}
	return true;
}
