library_sources += files(
  'amounts.c', 'calls.c', 'escape.c', 'fields.c', 'json.c', 'losses.c', 'pieces.c',
  'put.c', 'text.c', 'text_types.c', 'text_values.c',
)
library_dependencies += dependency('libxxhash')
