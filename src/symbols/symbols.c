#include "symbols/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "format/callchain.h"
#include "os/io.h"
#include "symbols/binary_load.h"
#include "symbols/files/debuginfod.h"
#include "symbols/object.h"

static struct reel_error *check_options(const struct reel_symbol_options *options)
{
	struct stat status;
	if (options->symfs && stat(options->symfs, &status))
		return reel_error_system(errno, "cannot use %s for --symfs", options->symfs);
	if (options->symfs && !S_ISDIR(status.st_mode))
		return reel_error_new(REEL_ERR_USAGE, "--symfs takes a directory, which %s is not", options->symfs);
	REEL_AUTO_CLOSE int fd = options->kallsyms ? reel_io_open_regular(AT_FDCWD, options->kallsyms) : -1;
	if (options->kallsyms && fd < 0)
		return reel_error_system(errno, "cannot read %s for --kallsyms", options->kallsyms);
	return NULL;
}

static bool make_nowhere(struct reel_symbols *symbols, bool is_kernel)
{
	struct reel_object *object = symbols->nowhere[is_kernel] = reel_object_new();
	const struct reel_dso *dso = object ? reel_symbols_dso(symbols, REEL_UNKNOWN_NAME, REEL_UNKNOWN_NAME) : NULL;
	return dso && (object->unknown = reel_symbols_function(symbols, dso, is_kernel, NULL, 0));
}

static bool make_truncated(struct reel_symbols *symbols)
{
	struct reel_object *object = symbols->truncated = reel_object_new();
	return object && (object->unknown = reel_symbols_function(symbols, symbols->nowhere[false]->unknown->dso, false,
								  REEL_TRUNCATED_NAME, strlen(REEL_TRUNCATED_NAME)));
}

struct reel_error *reel_symbols_new(const struct reel_symbol_options *options, const struct reel_observer *observer,
				    struct reel_symbols **symbols)
{
	REEL_TRY(check_options(options));
	REEL_AUTO(reel_symbols) made = malloc(sizeof *made);
	REEL_TRY_ALLOC(made);
	*made = (struct reel_symbols){
		.options = *options,
		.observer = observer,
		.finder = { options->symfs, reel_cache_directory(options->buildid_dir) },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.kernel_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (options->debuginfod)
		REEL_TRY(reel_debuginfod_new(&made->finder.debuginfod));
	REEL_TRY_ALLOC(make_nowhere(made, false) && make_nowhere(made, true) && make_truncated(made));
	*symbols = REEL_TAKE(made);
	return NULL;
}

void reel_symbols_free(struct reel_symbols *symbols)
{
	if (!symbols)
		return;
	REEL_EACH(object, &symbols->objects.values)
		reel_object_free(*object);
	REEL_EACH(shared, &symbols->binaries.values) {
		if (*shared)
			reel_binary_free(((struct reel_shared_binary *)*shared)->binary);
	}
	REEL_EACH(list, &symbols->kallsyms.values) {
		if (*list)
			reel_kallsyms_release(*list);
		free(*list);
	}
	reel_object_free(symbols->nowhere[false]);
	reel_object_free(symbols->nowhere[true]);
	reel_object_free(symbols->truncated);
	reel_register_release(&symbols->dsos);
	reel_register_release(&symbols->functions);
	reel_register_release(&symbols->objects);
	reel_register_release(&symbols->binaries);
	reel_register_release(&symbols->kallsyms);
	reel_arena_release(&symbols->arena);
	reel_debuginfod_free(symbols->finder.debuginfod);
	free((char *)symbols->finder.cache);
	free(symbols);
}
