/* Messages and progress on standard error. Whatever they quote is escaped. */
#pragma once

#include "base/observer.h"

/** Notes become "perfreel: ..." lines. Progress shows on a terminal once work has taken a moment. */
const struct reel_observer *reel_console(void);
/** Shows progress even when standard error is no terminal. */
void reel_console_force_progress(void);
/** Removes the progress line, before results go to the same terminal. */
void reel_console_clear(void);
/** For work that must tidy up: a first SIGINT or SIGTERM only cancels it. main then ends by that signal. */
void reel_console_catch_interrupts(void);
/** The signal that was caught, or 0. */
int reel_console_interruption(void);
/** One line exactly as given, such as "[ perfreel record: Dump NAME ]". */
REEL_PRINTF(1, 2) void reel_console_line(const char *format, ...);
