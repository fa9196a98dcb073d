#include "trace/open_launches.h"

static struct open_launch *find_open_launch(const struct open_launches *open,
					    const struct launch *launch)
{
	array_for_each(item, &open->list) {
		if (item->launch.packet == launch->packet && item->launch.queue == launch->queue &&
		    item->launch.process == launch->process)
			return item;
	}
	return NULL;
}

static void remove_open_launch(struct open_launches *open, struct open_launch *item)
{
	*item = open->list.items[--open->list.count];
}

bool open_launches_add_part(struct open_launches *open, const struct launch *part)
{
	struct open_launch *item = find_open_launch(open, part);

	open->due_ns = INT64_MIN;
	if (!item)
		return array_push(&open->list,
				  ((struct open_launch){ *part, .next_ns = part->start_ns }));
	item->launch.end_ns = part->end_ns;
	item->launch.error_ns += part->error_ns;
	return true;
}

bool open_launches_remove(struct open_launches *open, const struct launch *whole)
{
	struct open_launch *item = find_open_launch(open, whole);

	if (item)
		remove_open_launch(open, item);
	return item;
}

bool open_launches_end(struct open_launches *open, const struct launch *whole)
{
	struct open_launch *item = find_open_launch(open, whole);

	if (!item)
		return false;
	if (!item->has_pieces) {
		remove_open_launch(open, item);
		return false;
	}
	item->launch = *whole;
	item->ended = true;
	open->due_ns = INT64_MIN;
	return true;
}

bool open_launches_take(struct open_launches *open, int64_t time_ns, struct piece *piece)
{
	struct open_launch *first = NULL;

	if (time_ns < open->due_ns)
		return false;
	array_for_each(item, &open->list) {
		if ((item->ended || item->next_ns < item->launch.end_ns) &&
		    (!first || item->next_ns < first->next_ns))
			first = item;
	}
	open->due_ns = first ? first->next_ns : INT64_MAX;
	if (!first || time_ns < first->next_ns)
		return false;
	*piece = (struct piece){
		first->launch,
		{ first->next_ns, MAX(first->launch.end_ns, first->next_ns), first->ended,
		  .in_pieces = true },
	};
	first->next_ns = first->launch.end_ns;
	first->launch.error_ns = 0;
	first->has_pieces = true;
	if (first->ended)
		remove_open_launch(open, first);
	return true;
}
