/* Shows the lines of control replies to people, to scripts and to Prometheus. */
#pragma once

#include "control/control_client.h"

void reel_status_text_print(const struct reel_reply *reply, struct reel_buffer *out);
/** One object. `status` adds "daemons" and "recorders"; "files" and "failures" are for the other commands. */
void reel_status_text_json(const struct reel_reply *reply, bool is_status, const struct reel_error *error,
			   struct reel_buffer *out);
void reel_status_text_prometheus(const struct reel_reply *reply, struct reel_buffer *out);
