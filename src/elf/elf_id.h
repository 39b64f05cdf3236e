/* An ELF file's build id. A recorder asks this of every mapped file, so it reads a few headers without libelf. */
#pragma once

#include "format/build_id.h"

/** False if `fd` is no ELF file, or has no build id. */
bool reel_build_id_from_file(int fd, struct reel_build_id *id);
