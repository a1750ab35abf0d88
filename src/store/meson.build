library_sources += files(
  'batch.c', 'batch_encode.c', 'catalog.c', 'chunk.c', 'column_decode.c', 'column_encode.c',
  'damage.c', 'decoder.c', 'index.c', 'interner.c', 'packer.c', 'reader.c',
  'scanner.c', 'schema.c', 'sink.c', 'stacks_decode.c', 'stacks_encode.c', 'unpacker.c',
  'upgrade.c', 'values_decode.c', 'writer.c',
)
library_dependencies += [dependency('libzstd'), dependency('libxxhash')]
