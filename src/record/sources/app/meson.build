library_sources += files(
  'app.c', 'callers.c', 'door.c', 'listener.c', 'payload.c', 'program.c', 'region.c',
  'rendezvous.c', 'selection.c', 'spans.c', 'stock.c', 'threads.c', 'timebase.c', 'types.c',
  'lttng_layout.c', 'preload.c',
  'streamline/annotations.c', 'streamline/protocol.c', 'streamline/server.c',
  'streamline/streamline.c',
)
library_sources += custom_target(input: 'doors.bpf.c', kwargs: bpf_skeleton)
