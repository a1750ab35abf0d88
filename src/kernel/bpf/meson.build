library_sources += files(
  'assembler.c', 'disassembler.c', 'features.c', 'filter.c', 'filter_numbers.c', 'filter_texts.c',
  'linker.c', 'pruner.c', 'refusal.c', 'type_index.c',
)
