#include "output/export/perfetto_packets.h"

#include <stdarg.h>

#include "output/text.h"

#define SEQUENCE_ID 1
#define SEQ_INCREMENTAL_STATE_CLEARED 1
#define SEQ_NEEDS_INCREMENTAL_STATE 2

/* Traces of one packet each, end to end, are one trace. */
static void write_packet(struct packets *packets, Perfetto__TracePacket *packet)
{
	Perfetto__Trace trace = PERFETTO__TRACE__INIT;

	packet->has_trusted_packet_sequence_id = packet->has_sequence_flags = true;
	packet->trusted_packet_sequence_id = SEQUENCE_ID;
	packet->sequence_flags =
		packets->begun ? SEQ_NEEDS_INCREMENTAL_STATE : SEQ_INCREMENTAL_STATE_CLEARED;
	packets->begun = true;
	trace.n_packet = 1;
	trace.packet = &packet;
	packets->failed |=
		!array_reserve(&packets->buffer, perfetto__trace__get_packed_size(&trace));
	if (!packets->failed)
		fwrite(packets->buffer.items, 1,
		       perfetto__trace__pack(&trace, packets->buffer.items), packets->stream);
}

void packets_intern(struct packets *packets, enum interned_kind kind, uint64_t id, const char *text)
{
	Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
	Perfetto__InternedData data = PERFETTO__INTERNED_DATA__INIT;
	Perfetto__Interned entry = PERFETTO__INTERNED__INIT, *entries = &entry;

	entry.has_iid = true;
	entry.iid = id;
	entry.name = text_as_printable(text);
	data.event_names = data.debug_annotation_names = data.debug_annotation_string_values =
		&entries;
	data.n_event_names = kind == INTERNED_EVENT_NAME;
	data.n_debug_annotation_names = kind == INTERNED_ARGUMENT_NAME;
	data.n_debug_annotation_string_values = kind == INTERNED_ARGUMENT_VALUE;
	packet.interned_data = &data;
	packets->failed |= !entry.name;
	write_packet(packets, &packet);
	free(entry.name);
}

void packets_track(struct packets *packets, uint64_t uuid, uint64_t parent, const char *unit,
		   const char *format, ...)
{
	Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
	Perfetto__TrackDescriptor track = PERFETTO__TRACK_DESCRIPTOR__INIT;
	Perfetto__CounterDescriptor counter = PERFETTO__COUNTER_DESCRIPTOR__INIT;
	va_list arguments;

	va_start(arguments, format);
	track.name = text_format_printable(format, arguments);
	va_end(arguments);
	track.has_uuid = true;
	track.uuid = uuid;
	track.has_parent_uuid = parent != 0;
	track.parent_uuid = parent;
	track.has_child_ordering = parent == 0;
	track.child_ordering = PERFETTO__TRACK_DESCRIPTOR__CHILD_TRACKS_ORDERING__LEXICOGRAPHIC;
	counter.unit_name = (char *)unit;
	track.counter = unit ? &counter : NULL;
	packet.track_descriptor = &track;
	packets->failed |= !track.name;
	write_packet(packets, &packet);
	free(track.name);
}

Perfetto__TrackEvent packets_new_event(Perfetto__TrackEvent__Type type, uint64_t track)
{
	Perfetto__TrackEvent event = PERFETTO__TRACK_EVENT__INIT;

	event.has_type = event.has_track_uuid = true;
	event.type = type;
	event.track_uuid = track;
	return event;
}

void packets_event(struct packets *packets, uint64_t time_ns, Perfetto__TrackEvent *event)
{
	Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;

	packet.has_timestamp = true;
	packet.timestamp = time_ns;
	packet.track_event = event;
	write_packet(packets, &packet);
}

void packets_counter(struct packets *packets, uint64_t time_ns, uint64_t track, double value)
{
	Perfetto__TrackEvent event =
		packets_new_event(PERFETTO__TRACK_EVENT__TYPE__TYPE_COUNTER, track);

	event.has_double_counter_value = true;
	event.double_counter_value = value;
	packets_event(packets, time_ns, &event);
}

void packets_instant(struct packets *packets, uint64_t time_ns, uint64_t track, const char *format,
		     ...)
{
	Perfetto__TrackEvent event =
		packets_new_event(PERFETTO__TRACK_EVENT__TYPE__TYPE_INSTANT, track);
	va_list arguments;

	va_start(arguments, format);
	event.name = text_format_printable(format, arguments);
	va_end(arguments);
	packets->failed |= !event.name;
	packets_event(packets, time_ns, &event);
	free(event.name);
}
