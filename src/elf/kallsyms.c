#include "elf/kallsyms.h"

#include <errno.h>

#include "base/hex.h"

// The list gives no sizes. This bounds the last symbol before a gap; the largest functions are well below it.
#define MAX_SYMBOL_SIZE REEL_MIB(1)
#define MAX_MODULES 8192
#define TYPICAL_LINE 40

void reel_module_name(const char *path, struct reel_buffer *name)
{
	const char *slash = strrchr(path, '/'), *at = slash ? slash + 1 : path;
	at += *at == '[';
	for (; *at && *at != ']' && strncmp(at, ".ko", strlen(".ko")) != 0; at++)
		reel_buffer_char(name, *at == '-' ? '_' : *at);
}

/** A line is "ADDRESS TYPE NAME", and for a module a tab and "[MODULE]". Splits it in place. */
static bool split_line(char *text, char *end, struct reel_kallsyms_line *line)
{
	*end = '\0';
	if (!reel_hex_read(&text, &line->address) || end - text < 4 || text[0] != ' ' || text[2] != ' ')
		return false;
	char *name = text + 3, *tab = end[-1] == ']' ? strchr(name, '\t') : NULL;
	if (tab)
		*tab = '\0';
	*line = (struct reel_kallsyms_line){ line->address, text[1], name, tab ? tab + 1 : NULL };
	return true;
}

struct reel_error *reel_kallsyms_reader_open(struct reel_kallsyms_reader *reader)
{
	reader->file = fopen("/proc/kallsyms", "re");
	return reader->file ? NULL : reel_error_system(errno, "cannot open /proc/kallsyms");
}

bool reel_kallsyms_reader_next(struct reel_kallsyms_reader *reader, struct reel_kallsyms_line *line)
{
	for (ssize_t length; reader->file && (length = getline(&reader->text, &reader->capacity, reader->file)) > 0;) {
		if (split_line(reader->text, reader->text + length - 1, line))
			return true;
	}
	return false;
}

void reel_kallsyms_reader_release(struct reel_kallsyms_reader *reader)
{
	if (reader->file)
		fclose(reader->file);
	free(reader->text);
}

const struct reel_module_symbols *reel_kallsyms_module(const struct reel_kallsyms *list, const char *name)
{
	// A module's lines are together, so while parsing it is the last one.
	for (size_t i = list->modules.count; i--;) {
		if (!strcmp(list->modules.items[i].name, name))
			return &list->modules.items[i];
	}
	return NULL;
}

static bool add_to_module(struct reel_kallsyms *list, const char *name, struct reel_symbol symbol, bool is_code)
{
	struct reel_module_symbols *module = (struct reel_module_symbols *)reel_kallsyms_module(list, name);
	if (!module) {
		if (list->modules.count == MAX_MODULES)
			return true;
		if (!reel_vec_push(&list->modules, (struct reel_module_symbols){ name, .first_code = UINT64_MAX }))
			return false;
		module = reel_vec_last(&list->modules);
	}
	if (is_code)
		module->first_code = REEL_MIN(module->first_code, symbol.start);
	return reel_symtab_add(&module->table, symbol);
}

static bool add_line(struct reel_kallsyms *list, const struct reel_kallsyms_line *line)
{
	char type = (char)(line->type | ' ');
	bool is_code = type == 't' || type == 'w';
	if (!line->address || (!is_code && type != 'd' && type != 'b') || *line->name == '$')
		return true;
	struct reel_symbol symbol = { line->address, reel_add_saturating(line->address, MAX_SYMBOL_SIZE), line->name,
				      .is_unsized = true };
	return line->module ? add_to_module(list, line->module, symbol, is_code) : reel_symtab_add(&list->core, symbol);
}

bool reel_kallsyms_parse(struct reel_kallsyms *list)
{
	reel_buffer_char(&list->text, '\n');
	if (list->text.failed || !reel_vec_reserve(&list->core.symbols, list->text.size / TYPICAL_LINE))
		return false;
	char *line = (char *)list->text.data, *stop = line + list->text.size;
	for (char *end; (end = memchr(line, '\n', stop - line)); line = end + 1) {
		struct reel_kallsyms_line parts;
		if (split_line(line, end, &parts) && !add_line(list, &parts))
			return false;
	}
	REEL_EACH(module, &list->modules) {
		if (!reel_symtab_finish(&module->table))
			return false;
	}
	return reel_symtab_finish(&list->core);
}

void reel_kallsyms_extract(struct reel_bytes text, const char *path, struct reel_buffer *out)
{
	REEL_LOCAL(reel_buffer) ending = { 0 };
	reel_buffer_text(&ending, "\t[");
	reel_module_name(path, &ending);
	reel_buffer_char(&ending, ']');
	out->failed |= ending.failed;
	for (size_t at = 0, length; at < text.size && !out->failed; at += length + 1) {
		const uint8_t *line = text.data + at, *end = memchr(line, '\n', text.size - at);
		length = end ? (size_t)(end - line) : text.size - at;
		if (length < ending.size || memcmp(line + length - ending.size, ending.data, ending.size) != 0)
			continue;
		reel_buffer_add(out, line, length);
		reel_buffer_char(out, '\n');
	}
}

void reel_kallsyms_release(struct reel_kallsyms *list)
{
	REEL_EACH(module, &list->modules)
		reel_symtab_release(&module->table);
	reel_vec_release(&list->modules);
	reel_symtab_release(&list->core);
	reel_buffer_release(&list->text);
}
