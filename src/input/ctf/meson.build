library_sources += files(
  'ctf.c', 'declarations.c', 'decode.c', 'events.c', 'field_classes.c', 'folder.c', 'fragments.c',
  'layout.c', 'metadata.c', 'metadata_file.c', 'properties.c', 'schema.c', 'stream.c', 'tokens.c',
  'wide_text.c',
)
library_dependencies += cc.find_library('json-c', has_headers: 'json-c/json_object.h')
