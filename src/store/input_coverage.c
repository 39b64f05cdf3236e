#include "store/input_coverage.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "os/io.h"

static XXH128_hash_t fold(XXH128_hash_t hash, const void *data, size_t size)
{
	return XXH3_128bits_withSeed(data, size, hash.low64 ^ hash.high64);
}

/** Reading all of a large file would defeat seeking in it, so this takes pieces from all over. */
static XXH128_hash_t fold_file(XXH128_hash_t hash, int directory, const char *path)
{
	enum { PIECES = 64, PIECE = 4096 };
	uint8_t piece[PIECE];
	struct stat status;
	REEL_AUTO_CLOSE int fd = reel_io_open_regular(directory, path);
	if (fd < 0 || fstat(fd, &status))
		return hash;
	off_t last = status.st_size > PIECE ? status.st_size - PIECE : 0;
	for (int i = 0; i <= PIECES; i++) {
		ssize_t size = pread(fd, piece, sizeof piece, i == PIECES ? last : last / PIECES * i);
		hash = fold(hash, piece, size > 0 ? (size_t)size : 0);
	}
	return hash;
}

static struct reel_recorder_id derive_recorder(const struct reel_input *input)
{
	if (input->is_stream || !strcmp(input->path, "-"))
		return reel_recorder_id_new();
	XXH128_hash_t hash = { .low64 = input->stored_size };
	if (input->form == REEL_FORM_DIRECTORY) {
		REEL_AUTO_CLOSE int directory = open(input->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		hash = fold_file(fold_file(hash, directory, "data"), directory, "data.0");
	} else {
		hash = fold_file(hash, AT_FDCWD, input->path);
	}
	XXH128_canonical_t canonical;
	XXH128_canonicalFromHash(&canonical, hash);
	struct reel_recorder_id id;
	memcpy(id.bytes, canonical.digest, sizeof id.bytes);
	return id;
}

bool reel_input_coverage(struct reel_input *input, struct reel_coverage *coverage)
{
	bool is_stated = reel_coverage_decode(input->meta, coverage);
	reel_coverage_release(coverage);
	if (is_stated)
		return true;
	if (!input->has_derived_id)
		input->derived_id = derive_recorder(input);
	input->has_derived_id = true;
	*coverage = (struct reel_coverage){ .recorder = input->derived_id, .range = REEL_ALL_TIME };
	return false;
}
