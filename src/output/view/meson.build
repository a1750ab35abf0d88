cli_sources += files(
  'chart.c', 'collect_annotations.c', 'collect_activity.c', 'collect_requests.c', 'collector.c',
  'encode.c', 'facts.c', 'request_choice.c', 'stack_tree.c', 'view.c',
)
cli_sources += custom_target(
  output: 'page.h',
  depfile: 'page.d',
  command: [
    python, '-B', files('bundle.py'), meson.project_source_root() / 'web/view', '@OUTPUT@',
    '@DEPFILE@',
  ],
)
