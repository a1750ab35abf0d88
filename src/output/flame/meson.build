# fs.read makes the build configure again when one of the files changes.
assets = configuration_data()
foreach name, path : {'FLAME_SCRIPT': '../../../web/flame.js', 'FLAME_STYLE': '../../../web/flame.css'}
  text = fs.read(path).replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
  assets.set(name, '"' + text + '"')
endforeach
configure_file(output: 'flame_assets.h', configuration: assets)

library_sources += files('graph.c')
