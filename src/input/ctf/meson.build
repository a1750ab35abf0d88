library_sources += files(
  'ctf.c', 'declarations.c', 'decode.c', 'events.c', 'folder.c', 'layout.c', 'metadata.c',
  'metadata_file.c', 'schema.c', 'stream.c', 'tokens.c',
)
