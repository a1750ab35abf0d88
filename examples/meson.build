# Linked statically, so that it runs from anywhere. Other programs use `pkg-config weft-trace`.
executable(
  'shop', 'shop.c',
  include_directories: includes,
  link_with: trace_static,
  dependencies: dependency('threads'),
)
