library_sources += files(
  'c_text.c', 'catalog.c', 'conversion.c', 'decode.c', 'format.c', 'print_format.c', 'render.c',
  'stream.c', 'listing.c', 'term.c', 'tracefs.c',
)
