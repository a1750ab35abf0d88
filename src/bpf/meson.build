library_sources += files('assembler.c', 'disassembler.c', 'linker.c')
