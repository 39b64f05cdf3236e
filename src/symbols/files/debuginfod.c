#include "symbols/files/debuginfod.h"

#include <dlfcn.h>
#include <stdlib.h>

typedef int find_fn(void *session, const unsigned char *id, int id_size, char **path);

struct reel_debuginfod {
	void *(*begin)(void);
	void (*end)(void *session);
	find_fn *find_debuginfo, *find_executable;
};

struct reel_error *reel_debuginfod_new(struct reel_debuginfod **client)
{
	const char *servers = getenv("DEBUGINFOD_URLS");
	if (!servers || !*servers)
		return reel_error_new(REEL_ERR_USAGE, "debuginfod needs servers to ask; list them in DEBUGINFOD_URLS");
	// The library is never unloaded, as it starts libcurl, which other code in the process may use.
	void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
	if (!library)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "%s; install libdebuginfod1", dlerror());
	struct reel_debuginfod calls = {
		.begin = dlsym(library, "debuginfod_begin"),
		.end = dlsym(library, "debuginfod_end"),
		.find_debuginfo = dlsym(library, "debuginfod_find_debuginfo"),
		.find_executable = dlsym(library, "debuginfod_find_executable"),
	};
	if (!calls.begin || !calls.end || !calls.find_debuginfo || !calls.find_executable)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "libdebuginfod.so.1 lacks its usual functions; reinstall it");
	REEL_TRY_ALLOC(*client = malloc(sizeof **client));
	**client = calls;
	return NULL;
}

void reel_debuginfod_free(struct reel_debuginfod *client)
{
	free(client);
}

int reel_debuginfod_open(struct reel_debuginfod *client, const struct reel_build_id *id, bool debug)
{
	void *session = client && id->size ? client->begin() : NULL;
	if (!session)
		return -1;
	int fd = (debug ? client->find_debuginfo : client->find_executable)(session, id->bytes, id->size, NULL);
	client->end(session);
	return fd < 0 ? -1 : fd;
}
