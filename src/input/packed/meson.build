library_sources += files('choice.c', 'gzip.c', 'libarchive.c', 'members.c', 'packed.c', 'scratch.c')
# Only its headers: see libarchive.h.
library_dependencies += dependency('libarchive').partial_dependency(compile_args: true)
