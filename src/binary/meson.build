library_dependencies += [
  dependency('libelf'),
  dependency('libdw'),
  dependency('liblzma'),
  dependency('libxxhash'),
  dependency('libzstd'),
  dependency('zlib'),
  dependency('dl'),
  cc.find_library('iberty'),
]

# Binaries
library_sources += files(
  'app_definition.c', 'binary.c', 'compression.c', 'data_names.c',
  'debug_file.c', 'directories.c', 'dynamic.c', 'elf_file.c', 'file.c',
  'go_table.c', 'ranges.c',
)

# Unwinding
library_sources += files(
  'cfi.c', 'cfi_table.c', 'code_aarch64.c', 'code_flow.c', 'code_x86_64.c', 'expression.c',
  'go_rules.c', 'rules.c', 'unwind.c', 'x86_decoder.c',
)

# Unwinding 32-bit programs
library_sources += files(
  'arm_decoder.c', 'arm_flow.c', 'arm_index.c', 'code_arm.c', 'code_i386.c', 'unwind_32.c',
)

# Naming
library_sources += files(
  'debug_image.c', 'debug_info.c', 'debug_names.c', 'debuginfod.c', 'demangle.c', 'elf_names.c',
  'folding.c', 'kallsyms.c', 'kernel_extents.c', 'line_table.c', 'perf_map.c', 'plt.c',
  'sharers.c', 'split_dwarf.c', 'symbol_table.c', 'symbolizer.c',
)
