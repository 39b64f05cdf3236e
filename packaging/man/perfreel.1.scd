perfreel(1)

# NAME

perfreel - a flight recorder for Linux perf events, and a fast reader of perf.data

# SYNOPSIS

*perfreel* _COMMAND_ [_OPTIONS_]

# DESCRIPTION

perfreel records without end, saves the seconds that matter, and reads and
rewrites perf.data. It reads what perf writes, and what it writes opens in
*perf-report*(1).

Results go to standard output, and messages to standard error. Durations and
sizes take units: 250us, 1.5s, 2m, 64M, 1GiB.

# COMMANDS

; COMMANDS
# EXIT STATUS

0 for success, 1 for failure, 2 for wrong usage. *perfreel record* passes on the
status of the command that it ran. A damaged input yields its whole records and
a warning; with *--strict* it is a failure.

# ENVIRONMENT

*TMPDIR*
	Where a pipe or a compressed recording spills. The default is /var/tmp.

*PERF_BUILDID_DIR*
	The build-id cache. The default is ~/.debug.

*PERFREEL_RUNTIME_DIR*
	Where recorders put their control sockets.

# SEE ALSO

*perf*(1), *libperfreel*(3), and the full manual in /usr/share/doc/perfreel/docs.
