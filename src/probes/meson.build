library_dependencies += cc.find_library('m')

# Specs, and the files that they name
library_sources += files('binary_path.c', 'expression.c', 'library_path.c', 'spec.c', 'suggest.c')

# Lowering, whatever the front end
library_sources += files(
  'abi.c', 'abi_class.c', 'ctype.c', 'decode.c', 'evaluate.c', 'events.c', 'layout.c', 'object.c',
  'operation.c', 'plan.c',
)
