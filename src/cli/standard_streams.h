/* As in perf, a pipe stands in for perf.data when no file is named: `perfreel record -- ./app | perfreel script`. */
#pragma once

#include <stdbool.h>

bool reel_stdout_is_pipe(void);
/** "-" if standard input is a pipe that carries a recording, or else "perf.data". Nothing is taken from the pipe. */
const char *reel_default_input(void);
