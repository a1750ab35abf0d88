library_sources += files(
  'filter.c', 'filter_bind.c', 'filter_check.c', 'filter_glob.c', 'filter_parse.c', 'type.c',
)
