#include "symbols/binary_load.h"

#include "elf/elf_symbols.h"
#include "symbols/cfi.h"
#include "symbols/sources.h"

static bool read_symbols(struct reel_binary *binary)
{
	const struct reel_elf *code = binary->code;
	if (code && !reel_elf_has_symtab(code)) {
		binary->debug = reel_find_debug(binary->finder, &binary->wanted, code, reel_elf_has_symtab);
		binary->mini = binary->debug ? NULL : reel_elf_mini_debug_info(code);
		binary->is_stripped = !binary->debug && !binary->mini;
	}
	const struct reel_elf *full = binary->debug ? binary->debug : binary->mini ? binary->mini : code;
	if (full && !reel_elf_add_symbols(full, SHT_SYMTAB, &binary->table))
		return false;
	if (code && !reel_elf_add_symbols(code, SHT_DYNSYM, &binary->table))
		return false;
	if (code && !binary->debug && !reel_elf_has_symtab(code) &&
	    (!reel_elf_add_signal_return(code, &binary->table) || !reel_elf_add_go_symbols(code, &binary->table)))
		return false;
	if (code && !reel_elf_add_plt(code, &binary->table))
		return false;
	if ((code && !reel_elf_is_unchanged(code)) || (binary->debug && !reel_elf_is_unchanged(binary->debug)))
		binary->table.symbols.count = 0;
	return reel_symtab_finish(&binary->table);
}

struct reel_binary *reel_binary_new(const struct reel_finder *finder, const struct reel_wanted *wanted,
				    struct reel_elf *code, struct reel_elf *debug)
{
	REEL_AUTO(reel_binary) binary = malloc(sizeof *binary);
	if (!binary) {
		reel_elf_free(code);
		reel_elf_free(debug);
		return NULL;
	}
	*binary = (struct reel_binary){ finder, *wanted, code, debug, .lock = PTHREAD_MUTEX_INITIALIZER };
	binary->wanted.path = strdup(wanted->path);
	return binary->wanted.path && read_symbols(binary) ? REEL_TAKE(binary) : NULL;
}

void reel_binary_free(struct reel_binary *binary)
{
	if (!binary)
		return;
	reel_sources_free(binary->sources);
	reel_cfi_free(binary->cfi);
	reel_symtab_release(&binary->table);
	reel_elf_free(binary->dwarf);
	reel_elf_free(binary->mini);
	reel_elf_free(binary->debug);
	reel_elf_free(binary->code);
	pthread_mutex_destroy(&binary->lock);
	free((char *)binary->wanted.path);
	free(binary);
}
