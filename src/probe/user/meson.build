library_sources += files('section.c', 'signature.c', 'stored_type.c', 'type_check.c')

install_headers(meson.project_source_root() / 'include/weft/bpf.h', subdir: 'weft')
