/* Launches that are reported in parts while they run, and their division into pieces to analyse. */
#ifndef TRACE_OPEN_LAUNCHES_H
#define TRACE_OPEN_LAUNCHES_H

#include "analysis/attribute/options.h"

/* A launch that is still running, or whose last piece has yet to be analysed. */
struct open_launch {
	struct launch launch; /* spans its parts so far; the whole launch once it has ended */
	int64_t next_ns;      /* where its next piece begins */
	bool has_pieces, ended;
};

struct open_launches {
	ARRAY(struct open_launch) list;
	int64_t due_ns; /* no piece begins before this */
};

struct piece {
	struct launch launch;
	struct launch_share share;
};

/* A launch's parts arrive in order and without gaps. Returns false when memory runs out. */
bool open_launches_add_part(struct open_launches *open, const struct launch *part);
/* Returns true if the launch was open. Its pieces are not taken any more. */
bool open_launches_remove(struct open_launches *open, const struct launch *whole);
/* Returns true if the ended launch must be analysed in pieces, because one has been already. */
bool open_launches_end(struct open_launches *open, const struct launch *whole);
/* Takes the earliest piece. Returns false if none begins by `time_ns`. */
bool open_launches_take(struct open_launches *open, int64_t time_ns, struct piece *piece);

#endif
