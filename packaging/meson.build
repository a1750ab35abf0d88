install_data('weft.service', install_dir: 'lib/systemd/system')

# These are made from the output of `weft --help`, so the build must be able to run weft.
if meson.is_cross_build()
  subdir_done()
endif

data_folder = get_option('datadir')
custom_target(
  'manual-and-completions',
  output: ['man1', 'weft', '_weft', 'weft.fish'],
  command: [python, '-B', files('generate.py'), weft, '@OUTDIR@'],
  depend_files: ['completions.py', 'help_text.py', 'manual.py'],
  install: true,
  install_dir: [
    get_option('mandir'),
    data_folder / 'bash-completion/completions',
    data_folder / 'zsh/site-functions',
    data_folder / 'fish/vendor_completions.d',
  ],
)
