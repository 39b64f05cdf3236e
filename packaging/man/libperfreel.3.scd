libperfreel(3)

# NAME

libperfreel - read and write perf.data, and keep a flight recorder inside a process

# SYNOPSIS

```
#include <perfreel.h>

cc program.c $(pkg-config --cflags --libs perfreel)
```

# DESCRIPTION

*perfreel_reader_open*() reads any recording in time order, with tasks, fields
and symbols resolved. *perfreel_writer_open*() writes one that perf opens.
*perfreel_recorder_start*() keeps the last seconds of the calling process, and
*perfreel_recorder_snapshot*() saves them while recording goes on.

The library never prints, exits or handles a signal. A function that can fail
returns a *struct perfreel_error \**, or NULL for success. The header gives each
function's contract.

# SEE ALSO

*perfreel*(1), /usr/share/doc/perfreel/docs/library.md, and the programs in
/usr/share/doc/libperfreel-dev/examples.
