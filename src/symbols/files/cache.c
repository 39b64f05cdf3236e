#include "symbols/files/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "format/features.h"
#include "os/io.h"

struct reel_build_id reel_cache_made_up_id(const struct reel_meta *meta, const char *path,
					   const struct reel_file_identity *identity)
{
	const char *host = reel_meta_string(meta, REEL_FEATURE_HOSTNAME);
	// As text, so that machines of either byte order agree.
	char numbers[96];
	int length = snprintf(numbers, sizeof numbers, "%u:%u %" PRIu64 " %" PRIu64, identity->major, identity->minor,
			      identity->inode, identity->generation);
	uint64_t seed = XXH3_64bits_withSeed(path, strlen(path), host ? XXH3_64bits(host, strlen(host)) : 0);
	XXH128_canonical_t digest;
	XXH128_canonicalFromHash(&digest, XXH3_128bits_withSeed(numbers, length, seed));
	struct reel_build_id id = { .size = REEL_BUILD_ID_MAX, .bytes = "reel" };
	memcpy(id.bytes + REEL_BUILD_ID_MAX - sizeof digest, &digest, sizeof digest);
	return id;
}

struct reel_label reel_cache_boot_leaf(uint64_t text_address)
{
	struct reel_label leaf;
	snprintf(leaf.text, sizeof leaf.text, REEL_LEAF_KALLSYMS "-%" PRIx64, text_address);
	return leaf;
}

char *reel_cache_directory(const char *chosen)
{
	const char *named = chosen ? chosen : getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
	if (named && *named)
		return strdup(named);
	char *directory;
	return home && *home && asprintf(&directory, "%s/.debug", home) >= 0 ? directory : NULL;
}

int reel_cache_open(const char *directory, const struct reel_cache_key *key)
{
	if (!directory || !key->id.size)
		return -1;
	struct reel_label hex = reel_build_id_hex(&key->id);
	REEL_LOCAL(reel_buffer) path = { 0 };
	reel_buffer_printf(&path, "%s/.build-id/%.2s/%s/%s", directory, hex.text, hex.text + 2, key->leaf);
	int fd = reel_io_open_regular(AT_FDCWD, reel_buffer_string(&path));
	if (fd >= 0 || path.failed || !strcmp(key->leaf, REEL_LEAF_DEBUG))
		return fd;
	// Before Linux 4.8 the link led to the file itself.
	path.size -= strlen(key->leaf) + 1;
	return reel_io_open_regular(AT_FDCWD, reel_buffer_string(&path));
}
