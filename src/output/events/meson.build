library_sources += files(
  'amounts.c', 'json.c', 'pieces.c', 'text.c', 'text_types.c', 'text_values.c',
)
library_dependencies += dependency('libxxhash')
