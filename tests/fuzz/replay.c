/* Runs a fuzz target once on each file, where there is no libFuzzer. */
#include <fcntl.h>

#include "fuzz.h"
#include "os/io.h"

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		REEL_LOCAL(reel_buffer) content = { 0 };
		if (!reel_fuzz_passes(reel_io_slurp(AT_FDCWD, argv[i], REEL_MIB(64), &content)))
			return 1;
		// An exact copy, so that a sanitizer sees a read past the end.
		REEL_AUTO_FREE uint8_t *data = (uint8_t *)reel_fuzz_text(content.data, content.size);
		LLVMFuzzerTestOneInput(data, content.size);
	}
	return 0;
}
