cli_sources += files(
  'carry.c', 'cut.c', 'export.c', 'folder.c', 'pprof.c', 'protobuf.c', 'spaces.c', 'weft.c',
  'ctf/ctf.c', 'ctf/encode.c', 'ctf/lttng.c', 'ctf/metadata.c', 'ctf/plan.c', 'ctf/sites.c',
  'ctf/streams.c',
  'parquet/encodings.c', 'parquet/file.c', 'parquet/parquet.c',
  'perfetto/annotations.c', 'perfetto/callstacks.c', 'perfetto/counters.c', 'perfetto/packets.c',
  'perfetto/perfetto.c', 'perfetto/scheduler.c', 'perfetto/slices.c', 'perfetto/spans.c',
  'perfetto/tracks.c',
)
cli_dependencies += dependency('zlib')
