/*
 * When every rank of a job runs under its own tracer, two problems arise. Eight tracers would read
 * each sensor eight times. And each sees only its own descendants and GPUs, which is all that Yama
 * and a device cgroup allow, so it would attribute the other ranks' energy to its own kernels.
 *
 * The tracers of a node therefore connect in a full mesh, ordered by the time at which they joined
 * (rendezvous.c). Ten times a second each sends the others its status and its new launches
 * (peer.c). Every recording thus has all the work on its sensors, and can be reported alone.
 *
 * Each GPU sensor is sampled by the oldest tracer that offers to, which forwards the samples to the
 * younger ones. This leader election needs no votes: a tracer's set of older peers can only shrink,
 * so one that has started to sample does so until its own trace ends. When it ends or dies, the
 * next oldest starts. The energy counter is cumulative, so no energy is lost in between. Each
 * tracer also reads every sensor once at its own start and end, and splices the samples from all
 * sources into one series (shared_samples.c).
 */
#include "trace/team/team.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "capture/process/procfs.h"
#include "model/warning.h"
#include "trace/team/peer.h"
#include "trace/team/shared_samples.h"
#include "util/clock.h"
#include "util/log.h"

#define TICK_NS (100 * NS_PER_MS)
/* Ranks that have no sensor in common exchange messages only once in this many ticks. */
#define UNRELATED_TICKS 5
#define RESEND_NS (5 * NS_PER_MS)
/* Counted in ticks and not in time, because a whole job may be suspended and resumed. */
#define MAX_SILENT_TICKS 50
/* Capture may deliver a launch well over a second after its end. */
#define LEAVE_TIMEOUT_NS (2 * NS_PER_S)
#define MAX_ANCESTORS 256
#define NO_KFD_ID UINT32_MAX
#define BIT(sensor) (UINT64_C(1) << (sensor))

struct team {
	char *name;
	struct catalog *catalog;
	struct team_sink sink;
	struct sampler *const *samplers;
	uint32_t sensors;         /* how many have a bit in the masks */
	uint64_t shared, sampled; /* the sensors that any rank may sample, and that this one does */
	size_t own_gpus;
	bool started;
	struct peer_status status;
	int64_t last_launch_ns, lost_samples;
	warning_array deferred_warnings;

	ARRAY(struct peer) peers; /* the older ones first */
	uint32_t last_peer_id;
	int epoll, listener;
	int wakeup;    /* an eventfd, signalled when a GPU becomes busy */
	bool send_now; /* the peers need a message before the next tick */
	uint32_t ticks;
	int64_t tick_ns;

	_Atomic uint64_t busy, occupied; /* since the last tick */
	_Atomic uint64_t announced;      /* the busy sensors that need no further wakeup */

	struct shared_samples series;

	/* Scratch space. */
	launch_array launches;
	sample_array samples;
};

struct team *team_new(const char *name, struct catalog *catalog, const struct team_sink *sink)
{
	struct team *team = malloc(sizeof(*team));

	if (!team)
		return NULL;
	*team = (struct team){
		.catalog = catalog, .sink = *sink, .epoll = -1, .listener = -1, .wakeup = -1
	};
	if (asprintf(&team->name, "%d %zu %zu %s", TEAM_PROTOCOL, sizeof(struct sample),
		     sizeof(struct launch), name) >= 0)
		return team;
	free(team);
	return NULL;
}

bool team_defer_warning(struct team *team, const char *code, const char *message)
{
	return !team->samplers && !strcmp(code, WARN_UNREADABLE_NEIGHBOUR) &&
	       warnings_add(&team->deferred_warnings, code, "%s", message);
}

/* Leaves out the warnings about GPUs that the catalog has since gained from other ranks. */
static void issue_deferred_warnings(struct team *team)
{
	array_for_each(warning, &team->deferred_warnings) {
		bool seen = false;

		for (size_t i = team->own_gpus; i < team->catalog->gpus.count; i++)
			seen |= warning_names_device(warning->message,
						     team->catalog->gpus.items[i].pci);
		if (!seen)
			team->sink.warning(team->sink.context, warning->code, warning->message);
	}
}

static bool add_to_epoll(const struct team *team, int descriptor)
{
	return !epoll_ctl(team->epoll, EPOLL_CTL_ADD, descriptor,
			  &(struct epoll_event){ EPOLLIN, { .fd = descriptor } });
}

static void close_descriptor(int *descriptor)
{
	if (*descriptor >= 0)
		close(*descriptor);
	*descriptor = -1;
}

static void add_peer(struct team *team, const struct peer_link *link, bool older)
{
	struct peer peer = { .link = *link, .id = ++team->last_peer_id, .older = older };

	if (!add_to_epoll(team, link->socket) || !array_push(&team->peers, peer))
		close(link->socket);
	team->send_now = true;
}

static void accept_peers(struct team *team)
{
	struct peer_link link;

	while (rendezvous_accept(team->listener, &link))
		add_peer(team, &link, false);
}

static int connect_peers(struct team *team, struct error *error)
{
	peer_link_array older = { 0 };

	team->listener = rendezvous_join(team->name, &older, error);
	if (team->listener >= 0 && !add_to_epoll(team, team->listener)) {
		error_format(error, "cannot listen for them: %m");
		close_descriptor(&team->listener);
	}
	array_for_each(link, &older) {
		if (team->listener >= 0)
			add_peer(team, link, true);
		else
			close(link->socket);
	}
	array_free(&older);
	return team->listener >= 0 ? 0 : -1;
}

int team_join(struct team *team, struct devices *devices, struct sampler *const *samplers,
	      struct error *error)
{
	struct error why, text;

	team->samplers = samplers;
	team->sensors = MIN(team->catalog->sensors.count, TEAM_MAX_SENSORS);
	team->own_gpus = team->catalog->gpus.count;
	/* CPU and node sensors are sampled slowly, so each rank reads them itself. */
	for (uint32_t i = 0; i < team->sensors; i++)
		team->shared |= devices->sensors.items[i].follows_queues ? BIT(i) : 0;
	shared_samples_init(&team->series, team->catalog, team->sink.sample, team->sink.context);
	while (devices->kfd_ids.count < TEAM_MAX_GPUS) {
		if (!array_push(&devices->kfd_ids, NO_KFD_ID))
			return error_no_memory(error);
	}
	team->epoll = epoll_create1(EPOLL_CLOEXEC);
	team->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (team->epoll < 0 || team->wakeup < 0 || !add_to_epoll(team, team->wakeup))
		return error_set(error, "cannot listen for other ranks: %m");
	if (connect_peers(team, &why)) {
		error_format(
			&text,
			"cannot meet this job's other ranks (%.900s), so this one samples alone",
			why.message);
		team->sink.warning(team->sink.context, WARN_RANK_ALONE, text.message);
	}
	return 0;
}

bool team_covers(struct team *team, pid_t pid)
{
	struct procfs_info facts;

	accept_peers(team);
	for (int i = 0; i < MAX_ANCESTORS && team->peers.count && pid > 0; i++) {
		array_for_each(peer, &team->peers) {
			if (peer->link.pid == pid)
				return true;
		}
		pid = procfs_read_info(pid, &facts) ? facts.parent : 0;
	}
	return false;
}

void team_add_launches(struct team *team, const struct launch *launches, size_t count)
{
	for (const struct launch *launch = launches; launch < launches + count; launch++) {
		uint32_t sensor = team->catalog->gpus.items[launch->gpu].sensor;

		if (!team->catalog->processes.items[launch->process].in_scope ||
		    sensor >= team->sensors)
			continue;
		team->status.used |= BIT(sensor);
		team->last_launch_ns = MAX(team->last_launch_ns, launch->end_ns);
		array_for_each(peer, &team->peers)
			peer_queue_launch(peer, team->catalog, launch);
	}
}

void team_add_sample(void *context, const struct sample *sample)
{
	struct team *team = context;

	if (sample->sensor < team->sensors && team->shared & BIT(sample->sensor))
		shared_samples_add_own(&team->series, sample);
	else
		team->sink.sample(team->sink.context, sample);
}

void team_add_activity(struct team *team, uint32_t sensor, bool busy)
{
	if (sensor >= team->sensors)
		return;
	team->occupied |= BIT(sensor);
	if (!busy)
		return;
	team->busy |= BIT(sensor);
	if (!(atomic_fetch_or(&team->announced, BIT(sensor)) & BIT(sensor)))
		eventfd_write(team->wakeup, 1);
}

static void receive_from(struct team *team, struct peer *peer)
{
	const struct catalog *catalog = team->catalog;
	size_t kept = 0;

	team->launches.count = team->samples.count = 0;
	peer_receive(peer, team->catalog, &team->launches, &team->samples);
	array_for_each(sample, &team->samples) {
		if (team->shared & ~team->sampled & BIT(sample->sensor))
			shared_samples_add_peers(&team->series, peer, sample);
	}
	array_for_each(launch, &team->launches) {
		if (launch->end_ns >= catalog->start_ns &&
		    (!catalog->end_ns || launch->start_ns <= catalog->end_ns))
			team->launches.items[kept++] = *launch;
	}
	if (kept)
		team->sink.launches(team->sink.context, team->launches.items, kept);
}

static void receive_all(struct team *team)
{
	struct epoll_event ready[32];
	int count = epoll_wait(team->epoll, ready, ARRAY_SIZE(ready), 0);
	eventfd_t wakeups;

	/* Older peers first, so that a leader's last samples precede its successor's. */
	array_for_each(peer, &team->peers) {
		for (int i = 0; i < count; i++) {
			if (ready[i].data.fd == peer->link.socket)
				receive_from(team, peer);
		}
	}
	for (int i = 0; i < count; i++) {
		if (ready[i].data.fd == team->listener)
			accept_peers(team);
		else if (ready[i].data.fd == team->wakeup)
			team->send_now |= !eventfd_read(team->wakeup, &wakeups);
	}
}

/* Warns if the peer shares a sensor, and has not delivered all its launches up to `needed_ns`. */
static void disconnect(struct team *team, struct peer *peer, int64_t needed_ns)
{
	const struct peer_status *theirs = &peer->received;
	uint64_t common = theirs->used & team->status.used;
	struct error text;

	team->lost_samples += (int64_t)theirs->dropped_samples;
	if (common && (theirs->complete_ns < needed_ns || theirs->dropped_launches)) {
		error_format(&text,
			     "some kernels of another rank on sensor %s are missing here, so their "
			     "energy is unattributed, or charged to kernels that ran beside them; "
			     "report the ranks' files together",
			     team->catalog->sensors.items[__builtin_ctzll(common)].label);
		team->sink.warning(team->sink.context, WARN_UNSEEN_RANK, text.message);
	}
	peer_close(peer);
}

static void remove_dead_peers(struct team *team)
{
	size_t kept = 0;

	array_for_each(peer, &team->peers) {
		if (peer->closed || peer->silent_ticks > MAX_SILENT_TICKS)
			disconnect(team, peer,
				   team->catalog->end_ns ? team->last_launch_ns : INT64_MAX);
		else
			team->peers.items[kept++] = *peer;
	}
	team->peers.count = kept;
}

static bool needs_message(const struct team *team, const struct peer *peer)
{
	const struct peer_status *now = &team->status, *sent = &peer->sent;
	bool changed = !peer->has_sent || now->offered != sent->offered ||
		       now->used != sent->used || now->busy != sent->busy ||
		       now->occupied != sent->occupied;
	bool related = peer->received.used & (now->used | team->sampled);
	bool ending = !now->offered || !peer->received.offered;

	return peer->blocked || changed || related || ending || team->ticks % UNRELATED_TICKS == 0;
}

/* Queues this tracer's new samples for the younger peers. */
static void queue_samples(struct team *team)
{
	uint64_t forwarded = team->sampled & team->status.offered;

	team->status.relative_counts = shared_samples_take_unsent(&team->series, &team->samples);
	array_for_each(peer, &team->peers) {
		array_for_each(sample, &team->samples) {
			if (!peer->older && forwarded & BIT(sample->sensor))
				peer_queue_sample(peer, sample);
		}
	}
}

static void send_all(struct team *team)
{
	team->status.busy |= team->busy;
	team->status.used |= team->status.busy;
	queue_samples(team);
	array_for_each(peer, &team->peers) {
		if (needs_message(team, peer))
			peer_send(peer, team->catalog, &team->status);
	}
	team->send_now = false;
}

/* Starts sampling the sensors that no older peer offers. Returns false if a thread cannot start. */
static bool take_over_sensors(struct team *team)
{
	uint64_t wanted = team->status.offered & ~team->sampled;
	bool running = true;

	array_for_each(peer, &team->peers) {
		if (peer->older)
			wanted &= peer->has_received ? ~peer->received.offered : 0;
	}
	for (uint32_t i = 0; i < team->sensors; i++) {
		if (!(wanted & BIT(i)))
			continue;
		log_debug("sampling %s for this job's ranks",
			  team->catalog->sensors.items[i].label);
		team->sampled |= BIT(i);
		running &= sampler_start(team->samplers[i]);
	}
	return running;
}

static void tick(struct team *team, int64_t now_ns)
{
	team->status.occupied = atomic_exchange(&team->occupied, 0);
	team->announced = team->status.busy = atomic_exchange(&team->busy, 0);
	array_for_each(peer, &team->peers)
		peer->silent_ticks++;
	team->ticks++;
	/* All ranks tick at the same instants, so that one wakeup reads all their messages. */
	team->tick_ns = now_ns - now_ns % TICK_NS + TICK_NS;
}

/* A sampler slows down on an idle GPU, so it must know of the other ranks' queues too. */
static void forward_peer_activity(const struct team *team)
{
	uint64_t busy = 0, occupied = 0;

	array_for_each(peer, &team->peers) {
		busy |= peer->received.busy;
		occupied |= peer->received.occupied;
	}
	for (uint32_t i = 0; i < team->sensors; i++) {
		if ((busy | occupied) & BIT(i))
			sampler_note_queue(team->samplers[i], busy & BIT(i));
	}
}

static bool has_blocked_peer(const struct team *team)
{
	array_for_each(peer, &team->peers) {
		if (peer->blocked)
			return true;
	}
	return false;
}

int64_t team_step(struct team *team, int64_t complete_ns)
{
	int64_t now_ns = clock_now_ns();
	bool tick_is_due = now_ns >= team->tick_ns;

	team->status.complete_ns = complete_ns;
	receive_all(team);
	remove_dead_peers(team);
	if (team->started && !take_over_sensors(team))
		team->sink.warning(team->sink.context, WARN_NO_SENSOR,
				   "cannot start a thread to take over another rank's sampling");
	forward_peer_activity(team);
	if (tick_is_due)
		tick(team, now_ns);
	if (tick_is_due || team->send_now || has_blocked_peer(team))
		send_all(team);
	return has_blocked_peer(team) ? RESEND_NS : team->tick_ns - now_ns;
}

static void step_while(struct team *team, bool (*condition)(const struct team *team))
{
	int64_t wait_ns = team_step(team, team->status.complete_ns);
	struct epoll_event ready;

	while (condition(team)) {
		epoll_wait(team->epoll, &ready, 1, (int)(wait_ns / NS_PER_MS) + 1);
		wait_ns = team_step(team, team->status.complete_ns);
	}
}

static bool awaits_older_peer(const struct team *team)
{
	array_for_each(peer, &team->peers) {
		if (peer->older && !peer->has_received)
			return true;
	}
	return false;
}

bool team_start(struct team *team)
{
	team->status.offered = team->shared;
	for (uint32_t i = 0; i < team->catalog->sensors.count; i++) {
		if (i < team->sensors && team->shared & BIT(i))
			sampler_read_once(team->samplers[i]);
		else if (!sampler_start(team->samplers[i]))
			return false;
	}
	step_while(team, awaits_older_peer);
	team->started = true;
	return take_over_sensors(team);
}

bool team_has_peers(const struct team *team)
{
	return team->peers.count;
}

int team_descriptor(const struct team *team)
{
	return team->epoll;
}

int64_t team_complete_ns(const struct team *team)
{
	int64_t complete_ns = INT64_MAX;

	array_for_each(peer, &team->peers)
		complete_ns = MIN(complete_ns, peer->received.complete_ns ?: INT64_MAX);
	return complete_ns;
}

int64_t team_lost_samples(const struct team *team)
{
	return team->lost_samples;
}

void team_release_sensors(struct team *team)
{
	uint64_t sampled_by_peers = team->status.offered & ~team->sampled;

	queue_samples(team);
	team->status.offered = 0;
	send_all(team);
	for (uint32_t i = 0; i < team->sensors; i++) {
		if (!(sampled_by_peers & BIT(i)))
			continue;
		shared_samples_expect_last(&team->series, i);
		sampler_read_once(team->samplers[i]);
	}
}

static bool awaits_last_messages(const struct team *team)
{
	int64_t end_ns = team->catalog->end_ns;

	return clock_now_ns() < end_ns + LEAVE_TIMEOUT_NS &&
	       (team_complete_ns(team) < end_ns || has_blocked_peer(team));
}

void team_leave(struct team *team)
{
	accept_peers(team);
	close_descriptor(&team->listener);
	team->status.complete_ns = INT64_MAX;
	team->send_now = true;
	step_while(team, awaits_last_messages);
	array_for_each(peer, &team->peers)
		disconnect(team, peer, team->last_launch_ns);
	team->peers.count = 0;
	shared_samples_finish(&team->series);
	issue_deferred_warnings(team);
}

void team_free(struct team *team)
{
	if (!team)
		return;
	array_for_each(peer, &team->peers)
		peer_close(peer);
	array_free(&team->peers);
	close_descriptor(&team->listener);
	close_descriptor(&team->epoll);
	close_descriptor(&team->wakeup);
	warnings_free(&team->deferred_warnings);
	array_free(&team->series.unsent);
	array_free(&team->launches);
	array_free(&team->samples);
	free(team->name);
	free(team);
}
