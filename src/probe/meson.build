library_dependencies += cc.find_library('m')

# Specs, and the files that they name
library_sources += files('binary_path.c', 'expression.c', 'library_path.c', 'spec.c', 'suggest.c')

# Lowering, whatever the front end
library_sources += files(
  'abi.c', 'abi_class.c', 'ctype.c', 'decode.c', 'evaluate.c', 'events.c', 'layout.c', 'object.c',
  'operation.c', 'plan.c',
)

# The front end for DWARF and symbol tables
library_sources += files(
  'dwarf/addresses.c', 'dwarf/arguments.c', 'dwarf/availability.c', 'dwarf/code.c',
  'dwarf/convention.c', 'dwarf/die.c', 'dwarf/function.c', 'dwarf/globals.c', 'dwarf/lines.c',
  'dwarf/listing.c', 'dwarf/location.c', 'dwarf/names.c', 'dwarf/place.c', 'dwarf/place_function.c',
  'dwarf/place_line.c', 'dwarf/program.c', 'dwarf/resolve.c', 'dwarf/symbols.c', 'dwarf/translate.c',
  'dwarf/folded.c', 'dwarf/place_folded.c',
  'dwarf/type_passing.c', 'dwarf/type_search.c', 'dwarf/types.c', 'dwarf/variables.c',
)

foreach folder : ['code', 'usdt', 'btf', 'user', 'program']
  subdir(folder)
endforeach
